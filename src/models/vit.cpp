// The Vision Transformer (Dosovitskiy et al. 2021), and with `prompts`, Learning to Prompt on top of it.

#include "lockstep/model/family.h"
#include "lockstep/model/prompt_pool.h"
#include "lockstep/ops/embedding.h"
#include "lockstep/ops/layout.h"
#include "lockstep/ops/pooling.h"
#include "lockstep/ops/views.h"

namespace lockstep::models::vit {
namespace {

/// [N, H, W, C] -> [N, H / patch * W / patch, width]. Patches do not overlap, so this is one matrix product; but the
/// weight has the shape of a convolution's.
Value embed_patches(const Scope& scope, Value x, int64_t patch, int64_t width) {
  const Shape shape = x.shape();
  if (shape[1] % patch != 0 || shape[2] % patch != 0) {
    refuse("model.patch ({}) must divide the images' size, {} x {}; change it, or set data.image_size", patch, shape[1],
           shape[2]);
  }
  const int64_t down = shape[1] / patch;
  const int64_t across = shape[2] / patch;
  const int64_t values = patch * patch * shape[3];
  x = scope.emit(ops::Reshape{{shape[0] * down, patch, across, patch * shape[3]}}, x);
  x = scope.emit(ops::Reshape{{shape[0], down * across, values}}, scope.emit(ops::SwapAxes{}, x));

  const Value weight =
      nn::parameter(scope / "weight", {Role::kWeight, {width, patch, patch, shape[3]}, Init::normal(nn::kDeviation)});
  const Value bias = nn::parameter(scope / "bias", {Role::kBias, {width}, Init::zeros()});
  return scope.emit(ops::Linear{}, x, scope.emit(ops::Reshape{{width, values}}, weight), bias);
}

/// [N, T, C] -> [N, 1 + T, C]
Value prepend_class_token(const Scope& scope, Value x) {
  const Shape shape = x.shape();
  const Value token =
      nn::parameter(scope / "class_token", {Role::kEmbedding, {1, shape[2]}, Init::normal(nn::kDeviation)});
  const Value for_each_image = scope.emit(ops::Embedding{}, scope.emit(ops::Iota{{shape[0], 1}}), token);
  return nn::join_tokens(scope, for_each_image, x);
}

/// [N, T, C] -> [N, C]
Value class_token(const Scope& scope, Value tokens) {
  return scope.emit(ops::Reshape{{tokens.shape()[0], tokens.shape()[2]}}, nn::slice(scope, tokens, 0, 1));
}

class Vit final : public ImageClassifier {
 public:
  explicit Vit(Keys& keys)
      : ImageClassifier(keys),
        size_(read_transformer_size(keys, {.norm_epsilon = 1e-6})),
        attention_dropout_(read_attention_dropout(keys)),
        patch_(keys.integer({"patch", "The side of a patch. It must divide the image's sides"}, 16, {.max = 1024})),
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
    const Scope embedding = scope / "embedding";
    Value tokens = prepend_class_token(embedding, embed_patches(embedding / "patches", images, patch_, size_.width));
    tokens = nn::add_positions(embedding, tokens, embedding.emit(ops::Iota{tokens.shape().without_back()}),
                               tokens.shape()[1]);
    tokens = nn::dropout(embedding / "dropout", tokens, size_.dropout);
    if (prompts_) return classify_by_prompts(scope, tokens);
    return nn::head(scope / "head", class_token(scope / "pool", encode(scope, tokens)), classes.value(),
                    Init::normal(nn::kDeviation));
  }

 private:
  /// The blocks and the last norm: [N, T, C] -> [N, T, C].
  Value encode(const Scope& scope, Value tokens) const {
    const nn::Heads heads{.queries = size_.heads, .width = size_.width / size_.heads};
    const nn::Norm norm{nn::layer_norm, size_.norm_epsilon};
    const nn::Linear output = nn::branch_output(size_, nn::Bias::kWith);
    const auto attention = [&](const Scope& at, Value x) {
      const Value qkv = nn::project_qkv(at, x, heads, nn::Bias::kWith);
      return nn::attention_branch(at, nn::Qkv::packed(qkv), {.heads = heads, .dropout = attention_dropout_}, output);
    };
    const nn::FeedForward feed_forward{
        .hidden = size_.feed_forward, .activation = nn::FeedForward::Activation::kExactGelu, .output = output};
    nn::ResidualStream stream(scope, tokens, {.dropout = size_.dropout});
    for (int64_t layer = 0; layer < size_.layers; ++layer) {
      nn::add_block(nn::block_of(scope, layer), stream, norm,
                    {{"attention", attention}, {"feed_forward", feed_forward}});
    }
    return norm(scope / "final_norm", stream.sum(scope));
  }

  /// A first pass gives the query. The second has the chosen prompts in front, and the head reads the mean of their
  /// outputs.
  Value classify_by_prompts(const Scope& scope, Value tokens) const {
    const Scope prompting = scope / "prompts";
    const Value query = prompting.emit(ops::StopGradient{}, class_token(prompting, encode(scope, tokens)));
    const Value prompts = prompts_->choose(prompting, query);
    const Value x = encode(scope, nn::join_tokens(prompting, prompts, tokens));

    const Scope pool = scope / "pool";
    const int64_t count = prompts.shape()[1];
    const Value outputs = pool.emit(ops::Reshape{{x.shape()[0], count, 1, size_.width}}, nn::slice(pool, x, 0, count));
    return nn::head(scope / "head", pool.emit(ops::GlobalAveragePool{}, outputs), classes.value(), Init::zeros());
  }

  nn::TransformerSize size_;
  double attention_dropout_;
  int64_t patch_;
  std::optional<PromptPool> prompts_;
};

void refuse_prompts(const HubForm::Json& model, HubForm::Json& /*config*/) {
  if (model.at("prompts").is_null()) return;
  refuse(
      "transformers has no class for a vit with prompts, so only one without them can be exported; a checkpoint's "
      "model.safetensors holds the weights");
}

/// Reads the size from a name such as vit_base_patch16_224.
void import_timm_size(const HubForm::Json& config, HubForm::Json& model) {
  const auto name = config.at("architecture").get<std::string>();
  const std::string size = name.substr(4, name.find("_patch") - 4);
  const int heads = std::map<std::string, int>{{"tiny", 3}, {"small", 6}, {"base", 12}, {"large", 16}}.at(size);
  model.update({{"layers", size == "large" ? 24 : 12},
                {"heads", heads},
                {"width", 64 * heads},
                {"patch", std::stoi(name.substr(name.find("_patch") + 6))}});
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
  const HubForm timm{.library = HubForm::Library::kTimm,
                     .model_type = R"(vit_(tiny|small|base|large)_patch\d\d?_\d+)",
                     .required = {{"global_pool", {"token"}}},
                     .tensors = {{"embedding.class_token", "cls_token", kWithBatchAxis},
                                 {"embedding.positions", "pos_embed", kWithBatchAxis},
                                 {"embedding.patches", "patch_embed.proj"},
                                 {"block#.attention.norm", "blocks.#.norm1"},
                                 {"block#.attention.qkv", "blocks.#.attn.qkv"},
                                 {"block#.attention.output", "blocks.#.attn.proj"},
                                 {"block#.feed_forward.norm", "blocks.#.norm2"},
                                 {"block#.feed_forward.expand", "blocks.#.mlp.fc1"},
                                 {"block#.feed_forward.output", "blocks.#.mlp.fc2"},
                                 {"final_norm", "norm"},
                                 {"head", "head"}},
                     .import_more = import_timm_size};
  return {transformers, timm};
}

}  // namespace

Family family() { return Family::of<Vit>("vit", hub_forms); }

}  // namespace lockstep::models::vit
