// DINOv2 (Oquab et al. 2023): a Vision Transformer with a learned scale on each branch.

#include "lockstep/model/family.h"
#include "lockstep/nn/vision.h"

namespace lockstep::models::dinov2 {
namespace {

class Dinov2 final : public ImageClassifier {
 public:
  explicit Dinov2(Keys& keys)
      : ImageClassifier(keys),
        blocks_{.size = read_transformer_size(keys, {.norm_epsilon = 1e-6}),
                .attention_dropout = read_attention_dropout(keys),
                .drop_path = drop_path,
                .initial_scale = read_initial_scale(keys, 1)},
        patch_(read_patch(keys, 14)) {}

  TrainingDefaults training_defaults(bool fine_tunes) const override {
    TrainingDefaults defaults = ImageClassifier::training_defaults(fine_tunes);
    // Its features are good as they are, and the rate that suits other models wrecks them.
    if (fine_tunes) defaults.rate_divisor = 200;
    return defaults;
  }

  Value forward(const Scope& scope, Value images) const override {
    Value tokens = nn::tokens_of_images(scope / "embedding", images, patch_, blocks_.size.width, preprocessing.size);
    tokens = nn::dropout(scope / "embedding" / "dropout", tokens, blocks_.size.dropout);
    tokens = nn::encode_patches(scope, tokens, blocks_);

    const Scope pool = scope / "pool";
    const Value first = nn::class_token(pool, tokens);
    const Value mean = nn::mean_of_tokens(pool, tokens, 1, tokens.shape()[1] - 1);
    return nn::head(scope / "head", nn::concatenate(pool, {first, mean}), classes.value(),
                    Init::normal(nn::kDeviation));
  }

 private:
  nn::VisionBlocks blocks_;
  int64_t patch_;
};

void import_feed_forward(const HubForm::Json& config, HubForm::Json& model) {
  model["feed_forward"] = model.at("width").get<double>() * value_of(config, "mlp_ratio", 4).get<double>();
}

void export_feed_forward(const HubForm::Json& model, HubForm::Json& config) {
  const int64_t width = model.at("width");
  const int64_t hidden = model.at("feed_forward");
  if (hidden % width != 0 || model.at("image_size").is_array()) {
    refuse(
        "transformers' DINOv2 needs square images, and a model.feed_forward that is a multiple of the width; export "
        "this one with --format onnx");
  }
  config["mlp_ratio"] = hidden / width;
}

void refuse_timm(const HubForm::Json& /*model*/, HubForm::Json& /*config*/) {
  refuse(
      "timm has no head that reads the class token beside the patches' mean, as a dinov2's does; choose another "
      "--format");
}

std::vector<HubForm> hub_forms() {
  constexpr auto kWithBatchAxis = HubForm::TensorPair::Layout::kWithBatchAxis;
  const HubForm transformers{
      .model_type = "dinov2",
      .architecture = "Dinov2ForImageClassification",
      .keys = {{"layers", "num_hidden_layers", 12},
               {"heads", "num_attention_heads", 12},
               {"width", "hidden_size", 768},
               {"patch", "patch_size", 14},
               {"initial_scale", "layerscale_value", 1},
               {"dropout", "hidden_dropout_prob", 0},
               {"attention_dropout", "attention_probs_dropout_prob", 0},
               {"norm_epsilon", "layer_norm_eps", 1e-6},
               {"image_size", "image_size", 224}},
      .required = {{"hidden_act", {"gelu"}},
                   {"qkv_bias", {true}},
                   {"use_swiglu_ffn", {false}},
                   {"use_mask_token", {false, true}}},
      .tensors = {{"embedding.class_token", "dinov2.embeddings.cls_token", kWithBatchAxis},
                  {"embedding.positions", "dinov2.embeddings.position_embeddings", kWithBatchAxis},
                  {"embedding.patches", "dinov2.embeddings.patch_embeddings.projection"},
                  {"block#.attention.norm", "dinov2.encoder.layer.#.norm1"},
                  {"block#.attention.qkv", "dinov2.encoder.layer.#.attention.attention.{query,key,value}"},
                  {"block#.attention.output", "dinov2.encoder.layer.#.attention.output.dense"},
                  {"block#.attention.scale.gain", "dinov2.encoder.layer.#.layer_scale1.lambda1"},
                  {"block#.feed_forward.norm", "dinov2.encoder.layer.#.norm2"},
                  {"block#.feed_forward.expand", "dinov2.encoder.layer.#.mlp.fc1"},
                  {"block#.feed_forward.output", "dinov2.encoder.layer.#.mlp.fc2"},
                  {"block#.feed_forward.scale.gain", "dinov2.encoder.layer.#.layer_scale2.lambda1"},
                  {"final_norm", "dinov2.layernorm"},
                  {"head", "classifier"}},
      .unused_tensors = {"mask_token"},
      .import_more = import_feed_forward,
      .export_more = export_feed_forward};
  HubForm timm = timm_vision_transformer_form("vit_(small|base|large)_patch14_dinov2");
  timm.export_more = refuse_timm;
  return {transformers, timm};
}

}  // namespace

Family family() { return Family::of<Dinov2>("dinov2", hub_forms); }

}  // namespace lockstep::models::dinov2
