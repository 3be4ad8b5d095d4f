// The Vision Transformer (Dosovitskiy et al. 2021), and with `prompts`, Learning to Prompt on top of it.

#include <cmath>

#include "lockstep/model/family.h"
#include "lockstep/model/prompt_pool.h"
#include "lockstep/nn/vision.h"
#include "lockstep/ops/views.h"

namespace lockstep::models::vit {
namespace {

class Vit final : public ImageClassifier {
 public:
  explicit Vit(Keys& keys)
      : ImageClassifier(keys),
        size_(read_transformer_size(keys, {.norm_epsilon = 1e-6})),
        attention_dropout_(read_attention_dropout(keys)),
        patch_(read_patch(keys, 16)),
        prompts_(keys.optional_section(
            {"prompts", "A pool of prompts, for [Learning to Prompt](research.md#learning-to-prompt)"},
            [](Keys& inner) { return PromptPool(inner); })) {}

  TrainingDefaults training_defaults(bool fine_tunes) const override {
    TrainingDefaults defaults = ImageClassifier::training_defaults(fine_tunes);
    if (!prompts_) return defaults;
    defaults.freeze = {"*", "!prompts", "!head"};
    defaults.rate_divisor = 1;  // Only new parameters train, so the rate is not lowered.
    return defaults;
  }

  Value forward(const Scope& scope, Value images) const override {
    if (images.shape()[1] % patch_ != 0 || images.shape()[2] % patch_ != 0) {
      refuse("model.patch ({}) must divide the images' size, {} x {}; change it, or set data.image_size", patch_,
             images.shape()[1], images.shape()[2]);
    }
    Value tokens = nn::tokens_of_images(scope / "embedding", images, patch_, size_.width, preprocessing.size);
    tokens = nn::dropout(scope / "embedding" / "dropout", tokens, size_.dropout);
    if (prompts_) return classify_by_prompts(scope, tokens);
    return nn::head(scope / "head", nn::class_token(scope / "pool", encode(scope, tokens)), classes.value(),
                    Init::normal(nn::kDeviation));
  }

 private:
  Value encode(const Scope& scope, Value tokens) const {
    return nn::encode_patches(scope, tokens,
                              {.size = size_, .attention_dropout = attention_dropout_, .drop_path = drop_path});
  }

  /// A first pass gives the query. The second has the chosen prompts in front, and the head reads the mean of their
  /// outputs.
  Value classify_by_prompts(const Scope& scope, Value tokens) const {
    const Scope prompting = scope / "prompts";
    const Value query = prompting.emit(ops::StopGradient{}, nn::class_token(prompting, encode(scope, tokens)));
    const Value prompts = prompts_->choose(prompting, query);
    const Value x = encode(scope, nn::join_tokens(prompting, prompts, tokens));
    return nn::head(scope / "head", nn::mean_of_tokens(scope / "pool", x, 0, prompts.shape()[1]), classes.value(),
                    Init::zeros());
  }

  nn::TransformerSize size_;
  double attention_dropout_;
  int64_t patch_;
  std::optional<PromptPool> prompts_;
};

void refuse_prompts(const HubForm::Json& model, HubForm::Json& /*config*/) {
  if (model.at("prompts").is_null()) return;
  refuse("timm has no model and transformers has no class for a vit with prompts; export it with --format onnx");
}

void export_to_timm(const HubForm::Json& model, HubForm::Json& config) {
  refuse_prompts(model, config);
  // timm rounds width x mlp_ratio down, so the ratio aims at the middle between two whole numbers.
  const double width = model.at("width");
  const double hidden = model.at("feed_forward");
  config["architecture"] = "vit_base_patch16_224";
  config["model_args"]["mlp_ratio"] = (hidden + (std::fmod(hidden, width) == 0 ? 0 : 0.5)) / width;
  config["model_args"]["img_size"] = model.at("image_size");
}

std::vector<HubForm> hub_forms() {
  constexpr auto kWithBatchAxis = HubForm::TensorPair::Layout::kWithBatchAxis;
  const HubForm transformers{
      .model_type = "vit",
      .architecture = "ViTForImageClassification",
      .keys = {{"layers", "num_hidden_layers", 12},
               {"heads", "num_attention_heads", 12},
               {"width", "hidden_size", 768},
               {"feed_forward", "intermediate_size", 3072},
               {"patch", "patch_size", 16},
               {"dropout", "hidden_dropout_prob", 0},
               {"attention_dropout", "attention_probs_dropout_prob", 0},
               {"norm_epsilon", "layer_norm_eps", 1e-12},
               {"image_size", "image_size", 224}},
      .required = {{"hidden_act", {"gelu"}}, {"qkv_bias", {true}}},
      .tensors = {{"embedding.class_token", "vit.embeddings.cls_token", kWithBatchAxis},
                  {"embedding.positions", "vit.embeddings.position_embeddings", kWithBatchAxis},
                  {"embedding.patches", "vit.embeddings.patch_embeddings.projection"},
                  {"block#.attention.norm", "vit.encoder.layer.#.layernorm_before"},
                  {"block#.attention.qkv", "vit.encoder.layer.#.attention.attention.{query,key,value}"},
                  {"block#.attention.output", "vit.encoder.layer.#.attention.output.dense"},
                  {"block#.feed_forward.norm", "vit.encoder.layer.#.layernorm_after"},
                  {"block#.feed_forward.expand", "vit.encoder.layer.#.intermediate.dense"},
                  {"block#.feed_forward.output", "vit.encoder.layer.#.output.dense"},
                  {"final_norm", "vit.layernorm"},
                  {"head", "classifier"}},
      .unused_tensors = {"pooler."},
      .export_more = refuse_prompts};
  HubForm timm = timm_vision_transformer_form(R"(vit_(tiny|small|base|large)_patch\d\d?_\d+)");
  timm.export_more = export_to_timm;
  return {transformers, timm};
}

}  // namespace

Family family() { return Family::of<Vit>("vit", hub_forms); }

}  // namespace lockstep::models::vit
