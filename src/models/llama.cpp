// Llama (Touvron et al. 2023), which has no biases. Mistral (Jiang et al. 2023) is Llama with a sliding window.

#include <utility>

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

/// A Mistral's sliding window, or null. Where `layer_types` is given, only full attention has passed the import's
/// check.
Json window_of(const Json& mistral) {
  return value_of(mistral, "layer_types", Json::array()).empty() ? mistral.value("sliding_window", Json(4096)) : Json();
}

void export_as_mistral(const Json& window, Json& config) {
  config.update(
      {{"model_type", "mistral"}, {"architectures", Json::array({"MistralForCausalLM"})}, {"sliding_window", window}});
}

/// A model that came from a Mistral and has no window is still that Mistral, if its context fits the original window.
void restore_mistral(const Json& kept, Json& config) {
  const Json window = window_of(kept);
  const Json context = config.at("max_position_embeddings");
  if (config.contains("sliding_window") || (!window.is_null() && context > window)) return;
  export_as_mistral(window, config);
  // The context was cut to the window, so the original one holds.
  if (context == window) config["max_position_embeddings"] = value_of(kept, "max_position_embeddings", context);
}

std::vector<HubForm> hub_forms() {
  HubForm llama = rotary_decoder_form("llama", "LlamaForCausalLM",
                                      {.feed_forward = 11008, .max_context = 2048, .vocabulary = 32000});
  llama.required.insert(llama.required.end(), {{"attention_bias", {false}}, {"mlp_bias", {false}}});
  llama.export_more = [export_usual = llama.export_more](Json model, Json& config) {
    const Json window = std::exchange(model.at("sliding_window"), nullptr);
    export_usual(model, config);
    if (!window.is_null()) export_as_mistral(window, config);
  };

  HubForm mistral = llama;
  mistral.model_type = "mistral";
  mistral.import_more = [import_usual = llama.import_more](const Json& config, Json& model) {
    import_usual(config, model);
    if (!window_of(config).is_null()) model["sliding_window"] = window_of(config);
  };
  mistral.kept_keys = {"model_type", "sliding_window", "max_position_embeddings"};
  mistral.restore = restore_mistral;
  return {llama, mistral};
}

}  // namespace

Family family() { return Family::of<Llama>("llama", hub_forms); }

}  // namespace lockstep::models::llama
