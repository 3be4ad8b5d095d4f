// The encoder-decoder Transformer (Vaswani et al. 2017), with a norm before each branch, learned positions, and one
// token table for both languages and the head.

#include "lockstep/model/family.h"
#include "lockstep/ops/tokens.h"

namespace lockstep::models::seq2seq {
namespace {

class Seq2Seq final : public Translator {
 public:
  explicit Seq2Seq(Keys& keys)
      : Translator(keys),
        size_(read_transformer_size(keys, {.dropout = 0.1})),
        options_(read_sublayers(keys, size_, max_context, {.attention = {"full"}})),
        tied_(read_tying(keys)) {}

  int64_t width() const override { return size_.width; }

  nn::Readout forward(const Scope& scope, Value source, Value target) const override {
    const Value lengths = count(scope, source);
    const Value encoded = encode(scope, {source}, lengths);
    return decode(scope, {target}, count(scope, target), [&](const Scope& at, Value queries) {
      const auto [keys, values] = keys_and_values(at, encoded);
      return nn::attend(at, {queries, keys, values}, {.heads = options_.heads, .lengths = lengths});
    });
  }

  void remember_source(const Scope& scope, Value source, const nn::Decoding& cache) const override {
    const Value encoded = encode(scope, {source, cache}, count(scope, source));
    for (int64_t layer = 0; layer < size_.layers; ++layer) {
      const Scope at = nn::block_of(scope / "decoder", layer) / kCrossAttention;
      const auto [keys, values] = keys_and_values(at, encoded);
      nn::remember(at, keys, values, options_.heads, cache);
    }
  }

  nn::Readout continue_target(const Scope& scope, Value ids, const nn::Decoding& target,
                              const nn::Decoding& source) const override {
    return decode(scope, {ids, target}, /*lengths=*/{},
                  [&](const Scope& at, Value queries) { return nn::recall(at, queries, options_.heads, source); });
  }

 private:
  static constexpr const char* kCrossAttention = "cross_attention";
  static constexpr int64_t kEncoderBranches = 2;  ///< In each block.
  static constexpr int64_t kDecoderBranches = 3;

  static Value count(const Scope& model, Value ids) { return (model / "embedding").emit(ops::CountTokens{}, ids); }

  Value table(const Scope& model) const { return nn::token_table(model, vocabulary.value(), size_.width); }

  nn::ResidualStream embed(const Scope& model, const Scope& side, const nn::Tokens& tokens) const {
    const Scope scope = side / "embedding";
    const Value positions = tokens.positions(model / "embedding");
    const Value x = nn::add_positions(scope, nn::embed(scope, tokens.ids, table(model)), positions, max_context);
    return {scope,
            nn::dropout(scope / "dropout", x, size_.dropout),
            {.dropout = size_.dropout, .reversible = options_.reversible}};
  }

  nn::Sublayer self_attention(const nn::Attention& options, int64_t branches) const {
    const nn::Linear output = nn::branch_output(size_, nn::Bias::kWithout, branches);
    return {"attention", [=](const Scope& at, Value x) {
              return nn::attention_branch(at, nn::project_apart(at, x, options), options, output);
            }};
  }

  nn::Sublayer feed_forward(int64_t branches) const {
    const nn::FeedForward layers{.hidden = size_.feed_forward,
                                 .output = nn::branch_output(size_, nn::Bias::kWith, branches)};
    return {"feed_forward", layers, options_.feed_forward_chunk};
  }

  /// -> [N, S, C]
  Value encode(const Scope& model, const nn::Tokens& source, Value lengths) const {
    const Scope scope = model / "encoder";
    nn::ResidualStream stream = embed(model, scope, source);
    for (int64_t layer = 0; layer < size_.layers; ++layer) {
      nn::Attention options = options_.attention_in(layer);
      options.lengths = lengths;
      nn::add_block(nn::block_of(scope, layer), stream, norm_,
                    {self_attention(options, kEncoderBranches), feed_forward(kEncoderBranches)});
    }
    return norm_(scope / "final_norm", stream.sum(scope / "final_norm"));
  }

  Value project(const Scope& scope, Value x) const {
    return nn::project_heads(scope, x, size_.heads, options_.heads.width);
  }

  /// One cross-attention layer's keys and values of the encoder's output.
  std::pair<Value, Value> keys_and_values(const Scope& attention, Value encoded) const {
    const Value keys = project(attention / "key", encoded);
    return {keys, project(attention / "value", encoded)};
  }

  /// attend_to_source(scope, queries) does each layer's cross-attention.
  nn::Readout decode(const Scope& model, const nn::Tokens& target, Value lengths,
                     const nn::ResidualStream::Branch& attend_to_source) const {
    const auto cross_attention = [&](const Scope& at, Value x) {
      const Value mixed = attend_to_source(at, project(at / "query", x));
      return nn::linear(at / "output", mixed, nn::branch_output(size_, nn::Bias::kWithout, kDecoderBranches));
    };
    const Scope scope = model / "decoder";
    nn::ResidualStream stream = embed(model, scope, target);
    for (int64_t layer = 0; layer < size_.layers; ++layer) {
      nn::Attention options = options_.attention_in(layer);
      options.causal = true;
      options.lengths = lengths;
      options.decoding = target.decoding;
      nn::add_block(nn::block_of(scope, layer), stream, norm_,
                    {self_attention(options, kDecoderBranches),
                     {kCrossAttention, cross_attention},
                     feed_forward(kDecoderBranches)});
    }
    const Value x = norm_(scope / "final_norm", stream.sum(scope / "final_norm"));
    return {x, tied_ ? table(model) : nn::output_table(model, vocabulary.value(), size_.width)};
  }

  nn::TransformerSize size_;
  SublayerOptions options_;
  bool tied_;
  nn::Norm norm_{nn::layer_norm, size_.norm_epsilon};
};

}  // namespace

Family family() { return Family::of<Seq2Seq>("seq2seq"); }

}  // namespace lockstep::models::seq2seq
