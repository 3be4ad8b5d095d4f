#include "lockstep/nn/attention.h"

#include "lockstep/nn/batch.h"
#include "lockstep/ops/attention.h"
#include "lockstep/ops/decoding.h"
#include "lockstep/ops/rotary.h"

namespace lockstep::nn {
namespace {

Value attend_through_cache(const Scope& scope, Value qkv, const Attention& options, const Decoding& decoding) {
  const auto& [sequences, places, owners] = decoding;
  const int64_t depth = qkv.shape().back() / (options.heads + 2 * options.kv_heads);
  const Shape shape{owners.shape()[0], options.kv_heads, owners.shape()[1], 2 * depth};
  Value cache =
      scope.state({.name = (scope / "cache").path(), .kind = StateKind::kCache, .type = {qkv.dtype(), shape}});
  cache = scope.emit(ops::WriteCache{}, cache, qkv, sequences, places);
  return scope.emit(ops::CachedAttention{}, cache, qkv, sequences, places, owners);
}

}  // namespace

Value attend(const Scope& scope, Value qkv, const Attention& options) {
  const auto heads = static_cast<int>(options.heads);
  const auto kv_heads = static_cast<int>(options.kv_heads);
  if (options.angles) {
    qkv = scope.emit(ops::Rotary{{heads, kv_heads, options.decoding ? 1 : heads / kv_heads}}, qkv, options.angles);
  }
  if (options.decoding) return attend_through_cache(scope, qkv, options, *options.decoding);

  const float dropout = scope.training() ? static_cast<float>(options.dropout) : 0;
  const Value positions = dropout > 0 ? stream_positions(scope, qkv.shape()[0]) : Value{};
  return scope.emit(ops::SelfAttention{{heads, options.causal, dropout, scope.random()}}, qkv, positions);
}

}  // namespace lockstep::nn
