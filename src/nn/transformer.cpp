#include "lockstep/nn/transformer.h"

#include <cmath>

#include "lockstep/ops/elementwise.h"
#include "lockstep/ops/layout.h"
#include "lockstep/ops/views.h"

namespace lockstep::nn {

Value blocks(const Scope& scope, Value x, const TransformerSize& size, const ResidualStream::Branch& attention,
             const ResidualStream::Branch& feed_forward) {
  ResidualStream stream(scope, x, {size.dropout});
  for (int64_t layer = 0; layer < size.layers; ++layer) {
    stream.add(block_of(scope, layer) / "attention", attention);
    stream.add(block_of(scope, layer) / "feed_forward", feed_forward);
  }
  return stream.sum(scope);
}

Value project_qkv(const Scope& scope, Value x, const Heads& heads, Bias bias) {
  const int64_t queries = heads.queries * heads.width;
  const int64_t keys = heads.keys * heads.width;
  return linear(scope / "qkv", x,
                {queries + 2 * keys, Init::normal(kDeviation), bias == Bias::kWith, {.parts = {queries, keys, keys}}});
}

Value normalize_queries_and_keys(const Scope& scope, Value qkv, const Heads& heads, double epsilon) {
  const int64_t count = heads.queries + 2 * heads.keys;
  const Value by_head = scope.emit(ops::Reshape{{qkv.shape().rows(), count, heads.width}}, qkv);
  const int64_t first_value = heads.queries + heads.keys;
  Value joined = scope.emit(ops::Slice{-first_value, count}, scope.emit(ops::Slice{first_value, heads.keys}, by_head));
  const auto normalize = [&](const Scope& norm, int64_t first, int64_t length) {
    const Value normalized = rms_norm(norm, norm.emit(ops::Slice{first, length}, by_head), epsilon);
    joined = scope.emit(ops::Slice{-first, count}, normalized, joined);
  };
  normalize(scope / "query_norm", 0, heads.queries);
  normalize(scope / "key_norm", heads.queries, heads.keys);
  return scope.emit(ops::Reshape{qkv.shape()}, joined);
}

Value project_back(const Scope& scope, Value x, const TransformerSize& size, Bias bias) {
  return linear(scope / "output", x,
                {size.width, Init::normal(kDeviation / std::sqrt(2 * size.layers)), bias == Bias::kWith});
}

Value mlp(const Scope& scope, Value x, const TransformerSize& size, Gelu gelu) {
  x = linear(scope / "expand", x, {size.feed_forward, Init::normal(kDeviation)});
  return project_back(scope, (scope / "activation").emit(ops::Gelu{gelu == Gelu::kExact}, x), size, Bias::kWith);
}

Value gated_mlp(const Scope& scope, Value x, const TransformerSize& size) {
  x = linear(scope / "expand", x, {2 * size.feed_forward, Init::normal(kDeviation), /*bias=*/false});
  return project_back(scope, (scope / "activation").emit(ops::SwiGlu{}, x), size, Bias::kWithout);
}

}  // namespace lockstep::nn
