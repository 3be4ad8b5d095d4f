// BERT (Devlin et al. 2019): a Transformer that sees the whole text, with a norm after each residual sum.

#include "lockstep/model/family.h"
#include "lockstep/nn/parameter.h"
#include "lockstep/ops/tokens.h"
#include "lockstep/ops/views.h"

namespace lockstep::models::bert {
namespace {

class Bert final : public TextEncoder {
 public:
  explicit Bert(Keys& keys)
      : TextEncoder(keys),
        size_(read_transformer_size(keys, {.norm_epsilon = 1e-12})),
        attention_dropout_(read_attention_dropout(keys)),
        token_types_(keys.integer({"token_types", "The rows of the table of token types. Only the first is used"}, 2)) {
  }

  int64_t width() const override { return size_.width; }

  Value encode(const Scope& scope, Value ids) const override {
    const nn::Attention options{.heads = {.queries = size_.heads, .width = size_.width / size_.heads},
                                .dropout = attention_dropout_,
                                .lengths = (scope / "embedding").emit(ops::CountTokens{}, ids)};
    const nn::Linear output{.outputs = size_.width, .init = Init::normal(nn::kDeviation)};
    const auto attention = [&](const Scope& at, Value input) {
      const nn::Qkv qkv = nn::Qkv::packed(nn::project_qkv(at, input, options.heads, nn::Bias::kWith));
      return nn::attention_branch(at, qkv, options, output);
    };
    const nn::FeedForward feed_forward{
        .hidden = size_.feed_forward, .activation = nn::FeedForward::Activation::kExactGelu, .output = output};

    Value x = embed(scope, ids);
    const auto add_and_normalize = [&](const Scope& at, const auto& branch) {
      at.segment(Segment::Kind::kRecomputable, [&] {
        const Value y = nn::dropout(at / "dropout", branch(at, x), size_.dropout);
        x = nn::layer_norm(at / "norm", at.emit(ops::Add{}, x, y), size_.norm_epsilon);
      });
    };
    for (int64_t layer = 0; layer < size_.layers; ++layer) {
      const Scope block = nn::block_of(scope, layer);
      block.block([&] {
        add_and_normalize(block / "attention", attention);
        add_and_normalize(block / "feed_forward", feed_forward);
      });
    }
    return x;
  }

  /// The head reads the first token, through a layer with tanh. Some folders lack that layer.
  Value read_out(const Scope& scope, Value hidden) const override {
    const Scope pooler = scope / "pooler";
    Value x = pooler.emit(ops::Reshape{{hidden.shape()[0], size_.width}}, nn::slice(pooler, hidden, 0, 1));
    x = nn::linear(pooler, x, {size_.width, Init::normal(nn::kDeviation), /*bias=*/true, {.is_adapter = true}});
    x = nn::dropout(pooler / "dropout", pooler.emit(ops::SoftCap{1}, x), size_.dropout);
    return nn::head(scope / "head", x, classes.value(), Init::normal(nn::kDeviation));
  }

 private:
  Value embed(const Scope& model, Value ids) const {
    const Scope scope = model / "embedding";
    const Value positions = nn::Tokens{ids}.positions(scope);
    const Value types =
        nn::parameter(scope / "types", {Role::kEmbedding, {token_types_, size_.width}, Init::normal(nn::kDeviation)});
    // In a grid that is as wide as the longest text, every position is in row 0.
    const Value zeros = scope.emit(ops::GridPositions{static_cast<std::int32_t>(max_context)}, positions);
    const Value of_type = nn::embed(scope, zeros, types);
    const Value of_token = nn::embed(scope, ids, nn::token_table(model, vocabulary.value(), size_.width), of_type);
    const Value sum = nn::add_positions(scope, of_token, positions, max_context);
    return nn::dropout(scope / "dropout", nn::layer_norm(scope / "norm", sum, size_.norm_epsilon), size_.dropout);
  }

  nn::TransformerSize size_;
  double attention_dropout_;
  int64_t token_types_;
};

std::vector<HubForm> hub_forms() {
  return {{.model_type = "bert",
           .architecture = "BertForSequenceClassification",
           .keys = {{"layers", "num_hidden_layers", 12},
                    {"heads", "num_attention_heads", 12},
                    {"width", "hidden_size", 768},
                    {"feed_forward", "intermediate_size", 3072},
                    {"max_context", "max_position_embeddings", 512},
                    {"vocabulary", "vocab_size", 30522},
                    {"token_types", "type_vocab_size"},
                    {"norm_epsilon", "layer_norm_eps"}},
           .exported_keys = {{"dropout", "hidden_dropout_prob"}, {"attention_dropout", "attention_probs_dropout_prob"}},
           .required = {{"hidden_act", {"gelu"}},
                        {"position_embedding_type", {"absolute"}},
                        {"is_decoder", {false}},
                        {"add_cross_attention", {false}}},
           .tensors = {{"embedding.tokens", "bert.embeddings.word_embeddings.weight"},
                       {"embedding.positions", "bert.embeddings.position_embeddings.weight"},
                       {"embedding.types", "bert.embeddings.token_type_embeddings.weight"},
                       {"embedding.norm", "bert.embeddings.LayerNorm"},
                       {"block#.attention.qkv", "bert.encoder.layer.#.attention.self.{query,key,value}"},
                       {"block#.attention.output", "bert.encoder.layer.#.attention.output.dense"},
                       {"block#.attention.norm", "bert.encoder.layer.#.attention.output.LayerNorm"},
                       {"block#.feed_forward.expand", "bert.encoder.layer.#.intermediate.dense"},
                       {"block#.feed_forward.output", "bert.encoder.layer.#.output.dense"},
                       {"block#.feed_forward.norm", "bert.encoder.layer.#.output.LayerNorm"},
                       {"pooler", "bert.pooler.dense"},
                       {"head", "classifier"}},
           .unused_tensors = {"cls.predictions.", "cls.seq_relationship.", "position_ids"},
           // A head on each token has the same shape as ours, and another meaning.
           .normalize = [](HubForm::Json& config) {
             for (const HubForm::Json& name : value_of(config, "architectures", HubForm::Json::array())) {
               if (name == "BertForTokenClassification")
                 require({{"architectures", name}}, "architectures", "BertForSequenceClassification");
             }
           }}};
}

}  // namespace

Family family() { return Family::of<Bert>("bert", hub_forms); }

}  // namespace lockstep::models::bert
