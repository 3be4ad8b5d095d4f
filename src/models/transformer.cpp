#include "models/transformer.h"

#include <cmath>

#include "lockstep/nn/parameter.h"
#include "lockstep/ops/elementwise.h"
#include "lockstep/ops/embedding.h"

namespace lockstep::models {
namespace {

Value norm(const Scope& scope, Value x, const Transformer& options) {
  return options.biases ? nn::layer_norm(scope, x, options.norm_epsilon) : nn::rms_norm(scope, x, options.norm_epsilon);
}

/// Norm, then a projection to `outputs`: how each branch begins.
Value open_branch(const Scope& scope, const char* name, Value x, int64_t outputs, const Transformer& options) {
  return nn::linear(scope / name, norm(scope / "norm", x, options),
                    {outputs, Init::normal(kDeviation), options.biases});
}

/// The projection back onto the residual stream starts smaller, so that the stream's variance does not grow with depth.
Value close_branch(const Scope& scope, Value stream, Value branch, const Transformer& options) {
  const Init init = Init::normal(kDeviation / std::sqrt(2 * options.layers));
  branch = nn::linear(scope / "output", branch, {stream.shape().back(), init, options.biases});
  return scope.emit(ops::Add{}, stream, nn::dropout(scope / "dropout", branch, options.dropout));
}

Value attention_half(const Scope& scope, Value x, const Transformer& options) {
  const Value qkv = open_branch(scope, "qkv", x, options.attention.qkv_width(x.shape().back()), options);
  return close_branch(scope, x, nn::attend(scope, qkv, options.attention), options);
}

Value feed_forward_half(const Scope& scope, Value x, const Transformer& options) {
  using enum Transformer::Activation;
  const bool gated = options.activation == kSwiGlu;
  Value hidden = open_branch(scope, "expand", x, (gated ? 2 : 1) * options.feed_forward, options);
  hidden = gated ? (scope / "activation").emit(ops::SwiGlu{}, hidden)
                 : (scope / "activation").emit(ops::Gelu{options.activation == kExactGelu}, hidden);
  return close_branch(scope, x, hidden, options);
}

}  // namespace

Value transformer(const Scope& scope, Value x, const Transformer& options) {
  for (int64_t layer = 0; layer < options.layers; ++layer) {
    const Scope block = scope / ("block" + std::to_string(layer));
    x = attention_half(block / "attention", x, options);
    x = feed_forward_half(block / "feed_forward", x, options);
  }
  return norm(scope / "final_norm", x, options);
}

Value add_positions(const Scope& scope, Value x, Value places, int64_t place_count) {
  const Value table =
      nn::parameter(scope / "positions", {Role::kEmbedding, {place_count, x.shape().back()}, Init::normal(kDeviation)});
  return scope.emit(ops::Add{}, x, scope.emit(ops::Embedding{}, places, table));
}

}  // namespace lockstep::models
