#include "models/transformer.h"

#include <cmath>

#include "lockstep/nn/residual.h"
#include "lockstep/ops/elementwise.h"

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
Value close_branch(const Scope& scope, Value branch, int64_t width, const Transformer& options) {
  const Init init = Init::normal(kDeviation / std::sqrt(2 * options.layers));
  return nn::linear(scope / "output", branch, {width, init, options.biases});
}

Value attention_branch(const Scope& scope, const Transformer& options, Value x) {
  const Value qkv = open_branch(scope, "qkv", x, options.attention.qkv_width(x.shape().back()), options);
  return close_branch(scope, nn::attend(scope, qkv, options.attention), x.shape().back(), options);
}

Value feed_forward_branch(const Scope& scope, const Transformer& options, Value x) {
  using enum Transformer::Activation;
  const bool gated = options.activation == kSwiGlu;
  Value hidden = open_branch(scope, "expand", x, (gated ? 2 : 1) * options.feed_forward, options);
  hidden = gated ? (scope / "activation").emit(ops::SwiGlu{}, hidden)
                 : (scope / "activation").emit(ops::Gelu{options.activation == kExactGelu}, hidden);
  return close_branch(scope, hidden, x.shape().back(), options);
}

}  // namespace

Value transformer(const Scope& scope, Value x, const Transformer& options) {
  nn::ResidualStream stream(scope, x, {options.dropout});
  for (int64_t layer = 0; layer < options.layers; ++layer) {
    const Scope attention = block_of(scope, layer) / "attention";
    stream.add(attention, std::bind_front(attention_branch, attention, options));
    const Scope feed_forward = block_of(scope, layer) / "feed_forward";
    stream.add(feed_forward, std::bind_front(feed_forward_branch, feed_forward, options));
  }
  return norm(scope / "final_norm", stream.sum(scope), options);
}

}  // namespace lockstep::models
