#include "lockstep/nn/sublayers.h"

#include <cmath>

#include "lockstep/ops/elementwise.h"

namespace lockstep::nn {

ResidualStream Sublayers::begin(const Scope& scope, Value x) const {
  return {scope, dropout(scope / "dropout", x, size_.dropout), {size_.dropout, options_.reversible}};
}

void Sublayers::self_attention(const Scope& block, ResidualStream& stream, int64_t layer, Reach reach) const {
  using enum SublayerOptions::Attention;
  const SublayerOptions::Attention kind = options_.attention[layer % options_.attention.size()];
  reach.heads = size_.heads;
  reach.chunk = kind == kFull ? 0 : kind == kLocal ? options_.local_chunk : options_.hashed_chunk;

  stream.add(block / "attention", [&](const Scope& scope, Value x) {
    x = norm(scope / "norm", x);
    const Value queries = project(scope / "query", x);
    const Value values = project(scope / "value", x);
    const Value mixed = kind == kHashed ? attend_hashed(scope, queries, values, reach, options_.hashing)
                                        : attend(scope, queries, project(scope / "key", x), values, reach);
    return close(scope, mixed, /*bias=*/false);
  });
}

void Sublayers::attention(const Scope& scope, ResidualStream& stream, const ResidualStream::Branch& attend) const {
  stream.add(scope, [&](const Scope& /*the same*/, Value x) {
    return close(scope, attend(scope, project(scope / "query", norm(scope / "norm", x))), /*bias=*/false);
  });
}

void Sublayers::feed_forward(const Scope& block, ResidualStream& stream) const {
  const auto branch = [&](const Scope& scope, Value x) {
    x = linear(scope / "expand", norm(scope / "norm", x), {size_.feed_forward, Init::normal(kDeviation)});
    return close(scope, (scope / "activation").emit(ops::Gelu{}, x), /*bias=*/true);
  };
  stream.add(block / "feed_forward", branch, options_.feed_forward_chunk);
}

Value Sublayers::project(const Scope& scope, Value x) const {
  // Scores start near 1 in size. Much smaller ones leave the softmax flat, and then it learns slowly.
  const Init init = Init::normal(1 / std::sqrt(2 * size_.width));
  return linear(scope, x, {size_.heads * options_.head_width, init, /*bias=*/false});
}

Value Sublayers::norm(const Scope& scope, Value x) const { return layer_norm(scope, x, size_.norm_epsilon); }

Value Sublayers::close(const Scope& scope, Value x, bool bias) const {
  return linear(scope / "output", x, {size_.width, Init::normal(kDeviation / std::sqrt(branches_)), bias});
}

}  // namespace lockstep::nn
