// Llama (Touvron et al. 2023), which has no biases. Within its sliding window, Mistral is the same.

#include "lockstep/model/rotary_decoder.h"

namespace lockstep::models::llama {
namespace {

class Llama final : public RotaryDecoder {
 public:
  explicit Llama(Keys& keys) : RotaryDecoder(keys, /*usual_rope_base=*/1e4, /*usual_norm_epsilon=*/1e-5) {}

 private:
  Value queries_keys_values(const Scope& scope, Value x) const override {
    return nn::project_qkv(scope, x, heads(), nn::Bias::kWithout);
  }
};

using Json = HubForm::Json;

/// Null: none.
Json window_of(const Json& mistral) { return mistral.value("sliding_window", Json(4096)); }

void restore_mistral(const Json& kept, Json& config) {
  const Json window = window_of(kept);
  const Json context = config.at("max_position_embeddings");
  if (!window.is_null() && context > window) return;  // It was trained with attention beyond the window.
  config.update(kept);
  config["architectures"] = {"MistralForCausalLM"};
  if (context != window) config["max_position_embeddings"] = context;
}

std::vector<HubForm> hub_forms() {
  HubForm llama = rotary_decoder_form("llama", "LlamaForCausalLM",
                                      {.feed_forward = 11008, .max_context = 2048, .vocabulary = 32000});
  llama.required.insert(llama.required.end(), {{"attention_bias", {false}}, {"mlp_bias", {false}}});

  HubForm mistral = llama;
  mistral.model_type = "mistral";
  mistral.import_more = [import_usual = llama.import_more](const Json& config, Json& model) {
    import_usual(config, model);
    if (!window_of(config).is_null()) model["max_context"] = std::min(model["max_context"], window_of(config));
  };
  mistral.kept_keys = {"model_type", "sliding_window", "max_position_embeddings"};
  mistral.restore = restore_mistral;
  return {llama, mistral};
}

}  // namespace

Family family() { return Family::of<Llama>("llama", hub_forms); }

}  // namespace lockstep::models::llama
