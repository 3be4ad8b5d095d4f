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
    return decode(scope, {target}, {.causal = true, .lengths = count(scope, target)},
                  [&](const Scope& attention, Value queries) {
                    const auto [keys, values] = keys_and_values(attention, encoded);
                    return nn::attend(attention, queries, keys, values, {.heads = size_.heads, .lengths = lengths});
                  });
  }

  void remember_source(const Scope& scope, Value source, const nn::Decoding& cache) const override {
    const Value encoded = encode(scope, {source, cache}, count(scope, source));
    for (int64_t layer = 0; layer < size_.layers; ++layer) {
      const auto [keys, values] = keys_and_values(cross_attention(scope, layer), encoded);
      nn::remember(cross_attention(scope, layer), keys, values, size_.heads, cache);
    }
  }

  nn::Readout continue_target(const Scope& scope, Value ids, const nn::Decoding& target,
                              const nn::Decoding& source) const override {
    return decode(
        scope, {ids, target}, {.causal = true, .decoding = target},
        [&](const Scope& attention, Value queries) { return nn::recall(attention, queries, size_.heads, source); });
  }

 private:
  static Value count(const Scope& model, Value ids) { return (model / "embedding").emit(ops::CountTokens{}, ids); }
  static Scope cross_attention(const Scope& model, int64_t layer) {
    return nn::block_of(model / "decoder", layer) / "cross_attention";
  }

  Value table(const Scope& model) const { return nn::token_table(model, vocabulary.value(), size_.width); }

  nn::ResidualStream embed(const Scope& model, const Scope& side, const nn::Tokens& tokens) const {
    const Scope scope = side / "embedding";
    const Value positions = tokens.positions(model / "embedding");
    return encoding_.begin(
        scope, nn::add_positions(scope, nn::embed(scope, tokens.ids, table(model)), positions, max_context));
  }

  /// -> [N, S, C]
  Value encode(const Scope& model, const nn::Tokens& source, Value lengths) const {
    const Scope scope = model / "encoder";
    nn::ResidualStream stream = embed(model, scope, source);
    for (int64_t layer = 0; layer < size_.layers; ++layer) {
      encoding_.self_attention(nn::block_of(scope, layer), stream, layer, {.lengths = lengths});
      encoding_.feed_forward(nn::block_of(scope, layer), stream);
    }
    return encoding_.norm(scope / "final_norm", stream.sum(scope / "final_norm"));
  }

  /// What one layer's cross-attention makes of the encoder's output.
  std::pair<Value, Value> keys_and_values(const Scope& attention, Value encoded) const {
    const Value keys = decoding_.project(attention / "key", encoded);
    return {keys, decoding_.project(attention / "value", encoded)};
  }

  /// attend_to_source(scope, queries) does each layer's cross-attention.
  nn::Readout decode(const Scope& model, const nn::Tokens& target, const nn::Reach& reach,
                     const nn::ResidualStream::Branch& attend_to_source) const {
    const Scope scope = model / "decoder";
    nn::ResidualStream stream = embed(model, scope, target);
    for (int64_t layer = 0; layer < size_.layers; ++layer) {
      decoding_.self_attention(nn::block_of(scope, layer), stream, layer, reach);
      decoding_.attention(cross_attention(model, layer), stream, attend_to_source);
      decoding_.feed_forward(nn::block_of(scope, layer), stream);
    }
    const Value x = decoding_.norm(scope / "final_norm", stream.sum(scope / "final_norm"));
    return {x, tied_ ? table(model) : nn::output_table(model, vocabulary.value(), size_.width)};
  }

  nn::TransformerSize size_;
  nn::SublayerOptions options_;
  bool tied_;
  nn::Sublayers encoding_{size_, options_, 2 * size_.layers};
  nn::Sublayers decoding_{size_, options_, 3 * size_.layers};
};

}  // namespace

Family family() { return Family::of<Seq2Seq>("seq2seq"); }

}  // namespace lockstep::models::seq2seq
