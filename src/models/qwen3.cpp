// Qwen3 (Yang et al. 2025), which normalizes each head's queries and keys, and has no biases.

#include "lockstep/model/rotary_decoder.h"

namespace lockstep::models::qwen3 {
namespace {

class Qwen3 final : public RotaryDecoder {
 public:
  explicit Qwen3(Keys& keys) : RotaryDecoder(keys, /*usual_rope_base=*/1e6, /*usual_norm_epsilon=*/1e-6) {}

 private:
  Value queries_keys_values(const Scope& scope, Value x) const override {
    const Value qkv = nn::project_qkv(scope, x, heads(), nn::Bias::kWithout);
    return nn::normalize_queries_and_keys(scope, qkv, heads(), {nn::rms_norm, size().norm_epsilon});
  }
};

std::vector<HubForm> hub_forms() {
  HubForm form =
      rotary_decoder_form("qwen3", "Qwen3ForCausalLM",
                          {.feed_forward = 22016, .max_context = 32768, .vocabulary = 151936, .head_width = 128});
  form.required.push_back({"attention_bias", {false}});
  form.tensors.push_back({"block#.attention.query_norm", "model.layers.#.self_attn.q_norm"});
  form.tensors.push_back({"block#.attention.key_norm", "model.layers.#.self_attn.k_norm"});
  return {form};
}

}  // namespace

Family family() { return Family::of<Qwen3>("qwen3", hub_forms); }

}  // namespace lockstep::models::qwen3
