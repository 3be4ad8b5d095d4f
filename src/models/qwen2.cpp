// Qwen2 and Qwen2.5 (Yang et al. 2024), whose queries, keys and values have biases.

#include "lockstep/model/rotary_decoder.h"

namespace lockstep::models::qwen2 {
namespace {

class Qwen2 final : public RotaryDecoder {
 public:
  explicit Qwen2(Keys& keys) : RotaryDecoder(keys, /*usual_rope_base=*/1e6, /*usual_norm_epsilon=*/1e-6) {}

 private:
  Value queries_keys_values(const Scope& scope, Value x) const override {
    return nn::project_qkv(scope, x, heads(), nn::Bias::kWith);
  }
};

std::vector<HubForm> hub_forms() {
  return {rotary_decoder_form("qwen2", "Qwen2ForCausalLM",
                              {.feed_forward = 22016, .max_context = 32768, .vocabulary = 151936})};
}

}  // namespace

Family family() { return Family::of<Qwen2>("qwen2", hub_forms); }

}  // namespace lockstep::models::qwen2
