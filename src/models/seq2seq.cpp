#include "lockstep/models/seq2seq.h"

#include "lockstep/ops/embedding.h"
#include "lockstep/ops/tokens.h"
#include "models/parts.h"
#include "models/sublayers.h"

namespace lockstep::models {
namespace {

class Seq2Seq {
 public:
  Seq2Seq(const Scope& scope, const LanguageModelConfig& config)
      : config_(config),
        scope_(scope),
        table_(token_table(scope / "embedding" / "tokens", Role::kEmbedding, config.vocabulary.value(), config.width)),
        encoding_(config, 2 * config.layers),
        decoding_(config, 3 * config.layers) {}

  Value count(Value tokens) const { return (scope_ / "embedding").emit(ops::CountTokens{}, tokens); }
  Value in_order(Value tokens) const { return (scope_ / "embedding").emit(ops::Iota{tokens.shape()}); }
  Scope cross_attention(int64_t layer) const { return block_of(scope_ / "decoder", layer) / "cross_attention"; }

  /// -> [N, S, C]
  Value encode(Value source, Value places, Value lengths) const {
    const Scope scope = scope_ / "encoder";
    nn::ResidualStream stream = embed(scope / "embedding", source, places);
    for (int64_t layer = 0; layer < config_.layers; ++layer) {
      encoding_.self_attention(block_of(scope, layer), stream, layer, {.lengths = lengths});
      encoding_.feed_forward(block_of(scope, layer), stream);
    }
    return encoding_.norm(scope / "final_norm", stream.sum(scope / "final_norm"));
  }

  /// What one layer's cross-attention makes of the encoder's output.
  std::pair<Value, Value> keys_and_values(const Scope& attention, Value encoded) const {
    const Value keys = decoding_.project(attention / "key", encoded);
    return {keys, decoding_.project(attention / "value", encoded)};
  }

  /// attend_to_source(scope, queries) does each layer's cross-attention.
  Readout decode(Value target, Value places, const nn::Reach& reach,
                 const std::function<Value(const Scope&, Value)>& attend_to_source) const {
    const Scope scope = scope_ / "decoder";
    nn::ResidualStream stream = embed(scope / "embedding", target, places);
    for (int64_t layer = 0; layer < config_.layers; ++layer) {
      decoding_.self_attention(block_of(scope, layer), stream, layer, reach);
      decoding_.attention(cross_attention(layer), stream, std::bind_front(attend_to_source, cross_attention(layer)));
      decoding_.feed_forward(block_of(scope, layer), stream);
    }
    const Value x = decoding_.norm(scope / "final_norm", stream.sum(scope / "final_norm"));
    return {x, config_.tie_embeddings
                   ? table_
                   : token_table(scope_ / "head" / "weight", Role::kWeight, *config_.vocabulary, config_.width)};
  }

 private:
  nn::ResidualStream embed(const Scope& scope, Value tokens, Value places) const {
    return encoding_.begin(
        scope, add_positions(scope, scope.emit(ops::Embedding{}, tokens, table_), places, config_.max_context));
  }

  const LanguageModelConfig& config_;
  Scope scope_;
  Value table_;
  Sublayers encoding_;
  Sublayers decoding_;
};

}  // namespace

Readout seq2seq(const Scope& scope, Value source, Value target, const LanguageModelConfig& config) {
  const Seq2Seq model(scope, config);
  const Value lengths = model.count(source);
  const Value encoded = model.encode(source, model.in_order(source), lengths);
  const nn::Reach reach{.causal = true, .lengths = model.count(target)};
  return model.decode(target, model.in_order(target), reach, [&](const Scope& attention, Value queries) {
    const auto [keys, values] = model.keys_and_values(attention, encoded);
    return nn::attend(attention, queries, keys, values, {.heads = config.heads, .lengths = lengths});
  });
}

void remember_source(const Scope& scope, Value source, const LanguageModelConfig& config, const nn::Decoding& places) {
  const Seq2Seq model(scope, config);
  const Value encoded = model.encode(source, places.places, model.count(source));
  for (int64_t layer = 0; layer < config.layers; ++layer) {
    const auto [keys, values] = model.keys_and_values(model.cross_attention(layer), encoded);
    nn::remember(model.cross_attention(layer), keys, values, config.heads, places);
  }
}

Readout continue_target(const Scope& scope, Value tokens, const LanguageModelConfig& config, const nn::Decoding& target,
                        const nn::Decoding& source) {
  return Seq2Seq(scope, config)
      .decode(tokens, target.places, {.causal = true, .decoding = target}, [&](const Scope& attention, Value queries) {
        return nn::recall(attention, queries, config.heads, source);
      });
}

}  // namespace lockstep::models
