#include "lockstep/models/gpt.h"

#include <cmath>

#include "lockstep/nn/layers.h"
#include "lockstep/nn/parameter.h"
#include "lockstep/ops/elementwise.h"
#include "lockstep/ops/embedding.h"
#include "lockstep/ops/linear.h"

namespace lockstep::models {
namespace {

constexpr int64_t kVocabularyMultiple = 64;
constexpr double kDeviation = 0.02;

/// The projections that write to the residual stream start smaller, so that its variance does not grow with depth.
Init residual_init(const GptConfig& config) { return Init::normal(kDeviation / std::sqrt(2 * config.layers)); }

Value add_branch(const Scope& scope, Value stream, Value branch, const GptConfig& config) {
  return scope.emit(ops::Add{}, stream, nn::dropout(scope / "dropout", branch, config.dropout));
}

Value attention_half(const Scope& scope, Value x, const GptConfig& config) {
  const nn::Attention options{.heads = config.heads,
                              .dropout = config.attention_dropout,
                              .qkv_init = Init::normal(kDeviation),
                              .output_init = residual_init(config)};
  return add_branch(scope, x, nn::causal_self_attention(scope, nn::layer_norm(scope / "norm", x), options), config);
}

Value feed_forward_half(const Scope& scope, Value x, const GptConfig& config) {
  Value hidden = nn::layer_norm(scope / "norm", x);
  hidden = nn::linear(scope / "expand", hidden, {config.feed_forward, Init::normal(kDeviation)});
  hidden = (scope / "activation").emit(ops::Gelu{}, hidden);
  return add_branch(scope, x, nn::linear(scope / "output", hidden, {config.width, residual_init(config)}), config);
}

/// tokens [N, T] -> [N, T, width]
Value embed(const Scope& scope, Value tokens, Value token_table, const GptConfig& config) {
  const Value position_table =
      nn::parameter(scope / "positions", {Role::kEmbedding, {config.context, config.width}, Init::normal(kDeviation)});
  const Value where = scope.emit(ops::Embedding{}, scope.emit(ops::Iota{tokens.shape()}), position_table);
  const Value what = scope.emit(ops::Embedding{}, tokens, token_table);
  return nn::dropout(scope / "dropout", scope.emit(ops::Add{}, where, what), config.dropout);
}

}  // namespace

Value gpt(const Scope& scope, Value tokens, const GptConfig& config) {
  const int64_t vocabulary = config.vocabulary.value();
  const Value token_table =
      nn::parameter(scope / "embedding" / "tokens",
                    {.role = Role::kEmbedding,
                     .shape = {vocabulary, config.width},
                     .init = Init::normal(kDeviation),
                     .storage_shape = Shape{round_up(vocabulary, kVocabularyMultiple), config.width}});

  Value x = embed(scope / "embedding", tokens, token_table, config);
  for (int64_t layer = 0; layer < config.layers; ++layer) {
    const Scope block = scope / ("block" + std::to_string(layer));
    x = attention_half(block / "attention", x, config);
    x = feed_forward_half(block / "feed_forward", x, config);
  }
  return (scope / "head").emit(ops::Linear{}, nn::layer_norm(scope / "final_norm", x), token_table);
}

}  // namespace lockstep::models
