#include "models/sublayers.h"

#include "lockstep/nn/layers.h"
#include "lockstep/ops/elementwise.h"
#include "models/parts.h"

namespace lockstep::models {

nn::ResidualStream Sublayers::begin(const Scope& scope, Value x) const {
  return {scope, nn::dropout(scope / "dropout", x, config_.dropout), {config_.dropout, config_.blocks.reversible}};
}

void Sublayers::self_attention(const Scope& block, nn::ResidualStream& stream, int64_t layer, nn::Reach reach) const {
  using enum BlocksConfig::Attention;
  const BlocksConfig& blocks = config_.blocks;
  const BlocksConfig::Attention kind = blocks.attention[layer % blocks.attention.size()];
  reach.heads = config_.heads;
  reach.chunk = kind == kFull ? 0 : kind == kLocal ? blocks.local_chunk : blocks.hashed_chunk;

  const Scope scope = block / "attention";
  stream.add(scope, [&](Value x) {
    x = norm(scope / "norm", x);
    const Value queries = project(scope / "query", x);
    const Value values = project(scope / "value", x);
    const Value mixed = kind == kHashed
                            ? nn::attend_hashed(scope, queries, values, reach, {blocks.buckets, blocks.rounds})
                            : nn::attend(scope, queries, project(scope / "key", x), values, reach);
    return close(scope, mixed, /*bias=*/false);
  });
}

void Sublayers::attention(const Scope& scope, nn::ResidualStream& stream,
                          const nn::ResidualStream::Branch& attend) const {
  stream.add(scope, [&](Value x) {
    return close(scope, attend(project(scope / "query", norm(scope / "norm", x))), /*bias=*/false);
  });
}

void Sublayers::feed_forward(const Scope& block, nn::ResidualStream& stream) const {
  const Scope scope = block / "feed_forward";
  const auto branch = [&](Value x) {
    x = nn::linear(scope / "expand", norm(scope / "norm", x), {config_.feed_forward, Init::normal(kDeviation)});
    return close(scope, (scope / "activation").emit(ops::Gelu{}, x), /*bias=*/true);
  };
  stream.add(scope, branch, config_.blocks.feed_forward_chunk);
}

Value Sublayers::project(const Scope& scope, Value x) const {
  // Scores start near 1 in size. Much smaller ones leave the softmax flat, and then it learns slowly.
  const Init init = Init::normal(1 / std::sqrt(2 * config_.width));
  return nn::linear(scope, x, {config_.heads * config_.blocks.head_width, init, /*bias=*/false});
}

Value Sublayers::norm(const Scope& scope, Value x) const { return nn::layer_norm(scope, x, config_.norm_epsilon); }

Value Sublayers::close(const Scope& scope, Value x, bool bias) const {
  return nn::linear(scope / "output", x, {config_.width, Init::normal(kDeviation / std::sqrt(branches_)), bias});
}

}  // namespace lockstep::models
