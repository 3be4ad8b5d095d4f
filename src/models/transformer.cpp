#include "models/transformer.h"

#include <cmath>

#include "lockstep/nn/parameter.h"
#include "lockstep/ops/elementwise.h"
#include "lockstep/ops/embedding.h"

namespace lockstep::models {
namespace {

/// The projections that write to the residual stream start smaller, so that its variance does not grow with depth.
Init residual_init(const Transformer& options) { return Init::normal(kDeviation / std::sqrt(2 * options.layers)); }

Value add_branch(const Scope& scope, Value stream, Value branch, const Transformer& options) {
  return scope.emit(ops::Add{}, stream, nn::dropout(scope / "dropout", branch, options.dropout));
}

Value attention_half(const Scope& scope, Value x, const Transformer& options) {
  const nn::Attention attention{.heads = options.heads,
                                .causal = options.causal,
                                .dropout = options.attention_dropout,
                                .qkv_init = Init::normal(kDeviation),
                                .output_init = residual_init(options)};
  const Value normalized = nn::layer_norm(scope / "norm", x, options.norm_epsilon);
  return add_branch(scope, x, nn::self_attention(scope, normalized, attention), options);
}

Value feed_forward_half(const Scope& scope, Value x, const Transformer& options) {
  Value hidden = nn::layer_norm(scope / "norm", x, options.norm_epsilon);
  hidden = nn::linear(scope / "expand", hidden, {options.feed_forward, Init::normal(kDeviation)});
  hidden = (scope / "activation").emit(ops::Gelu{options.exact_gelu}, hidden);
  return add_branch(scope, x, nn::linear(scope / "output", hidden, {x.shape().back(), residual_init(options)}),
                    options);
}

}  // namespace

Value transformer(const Scope& scope, Value x, const Transformer& options) {
  for (int64_t layer = 0; layer < options.layers; ++layer) {
    const Scope block = scope / ("block" + std::to_string(layer));
    x = attention_half(block / "attention", x, options);
    x = feed_forward_half(block / "feed_forward", x, options);
  }
  return nn::layer_norm(scope / "final_norm", x, options.norm_epsilon);
}

Value add_positions(const Scope& scope, Value x) {
  const Shape& shape = x.shape();
  const Value table =
      nn::parameter(scope / "positions", {Role::kEmbedding, {shape[1], shape[2]}, Init::normal(kDeviation)});
  return scope.emit(ops::Add{}, x, scope.emit(ops::Embedding{}, scope.emit(ops::Iota{shape.without_back()}), table));
}

}  // namespace lockstep::models
