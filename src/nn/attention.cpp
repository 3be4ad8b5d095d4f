#include "lockstep/nn/attention.h"

#include "lockstep/nn/batch.h"
#include "lockstep/nn/layers.h"
#include "lockstep/ops/attention.h"
#include "lockstep/ops/decoding.h"
#include "lockstep/ops/hashing.h"
#include "lockstep/ops/rotary.h"

namespace lockstep::nn {
namespace {

/// `width` elements for each head of each place that is kept.
Value cache_of(const Scope& scope, DType dtype, int64_t heads, int64_t width, const Decoding& decoding) {
  const Shape shape{decoding.owners.shape()[0], heads, decoding.owners.shape()[1], width};
  return scope.state({.name = scope.path(), .kind = StateKind::kCache, .type = {dtype, shape}});
}

Value key_value_cache(const Scope& scope, Value qkv, int64_t heads, int64_t kv_heads, const Decoding& decoding) {
  return cache_of(scope / "cache", qkv.dtype(), kv_heads, 2 * qkv.shape().back() / (heads + 2 * kv_heads), decoding);
}

Value attend_through_cache(const Scope& scope, Value qkv, int64_t kv_heads, const Reach& reach, Value buckets = {}) {
  const Decoding& decoding = reach.decoding.value();
  const Value cache = key_value_cache(scope, qkv, reach.heads, kv_heads, decoding);
  const Value bucket_cache =
      buckets ? cache_of(scope / "bucket_cache", DType::kI32, kv_heads, buckets.shape().back() / kv_heads, decoding)
              : Value{};
  const auto caches =
      scope.emit_all(ops::WriteCache{}, cache, qkv, decoding.sequences, decoding.places, bucket_cache, buckets);
  return scope.emit(ops::CachedAttention{reach.chunk}, caches[0], qkv, decoding.sequences, decoding.places,
                    decoding.owners, caches[1]);
}

/// Training draws new rotations for each step. Everything else uses the first step's.
Value hash(const Scope& scope, Value x, int64_t heads, const Hashing& hashing) {
  const Shape shape{heads, hashing.rounds, x.shape().back() / heads, hashing.buckets / 2};
  const Value rotations =
      (scope / "rotations").emit(ops::RandomNormal{shape, (scope / "rotations").random()}, step_position(scope));
  return scope.emit(ops::HashTokens{}, x, rotations);
}

}  // namespace

Value attend(const Scope& scope, Value qkv, const Attention& options) {
  const auto heads = static_cast<int>(options.heads.queries);
  const auto kv_heads = static_cast<int>(options.heads.keys);
  if (options.angles) {
    qkv = scope.emit(ops::Rotary{{heads, kv_heads, options.decoding ? 1 : heads / kv_heads}}, qkv, options.angles);
  }
  if (options.decoding)
    return attend_through_cache(scope, qkv, kv_heads, {.heads = heads, .decoding = options.decoding});

  const float dropout = scope.training() ? static_cast<float>(options.dropout) : 0;
  const Value positions = dropout > 0 ? stream_positions(scope, qkv.shape()[0]) : Value{};
  return scope.emit(
      ops::Attention{{.heads = heads, .causal = options.causal, .dropout = dropout, .random = scope.random()}}, qkv,
      Value{}, Value{}, Value{}, Value{}, Value{}, positions);
}

Value attend(const Scope& scope, Value queries, Value keys, Value values, const Reach& reach) {
  if (reach.decoding)
    return attend_through_cache(scope, concatenate(scope, {queries, keys, values}), reach.heads, reach);
  const ops::AttentionOptions pattern{
      .heads = static_cast<int>(reach.heads), .causal = reach.causal, .chunk = reach.chunk};
  return scope.emit(ops::Attention{pattern}, queries, keys, values, reach.lengths, Value{}, reach.edges);
}

Value attend_hashed(const Scope& scope, Value queries, Value values, const Reach& reach, const Hashing& hashing) {
  const Value keys = to_unit_rms(scope / "keys", queries, queries.shape().back() / reach.heads, /*epsilon=*/1e-6);
  if (reach.decoding) {
    const Value buckets = hash(scope, queries, reach.heads, hashing);
    return attend_through_cache(scope, concatenate(scope, {queries, keys, values}), reach.heads, reach, buckets);
  }
  Value order;
  if (queries.shape()[1] > reach.chunk) {
    const Value buckets = hash(scope, queries, reach.heads, hashing);
    order = scope.emit(ops::SortByBucket{static_cast<std::int32_t>(hashing.buckets)}, buckets, reach.lengths);
  }
  const ops::AttentionOptions pattern{
      .heads = static_cast<int>(reach.heads), .causal = reach.causal, .chunk = reach.chunk, .avoids_self = true};
  return scope.emit(ops::Attention{pattern}, queries, keys, values, reach.lengths, order);
}

// The ops on a cache take all three parts of qkv, and here each reads only some.
void remember(const Scope& scope, Value keys, Value values, int64_t heads, const Decoding& source) {
  const Value qkv = concatenate(scope, {keys, keys, values});
  scope.emit(ops::WriteCache{}, key_value_cache(scope, qkv, heads, heads, source), qkv, source.sequences,
             source.places);
}

Value recall(const Scope& scope, Value queries, int64_t heads, const Decoding& source) {
  const Value qkv = concatenate(scope, {queries, queries, queries});
  const Value cache = key_value_cache(scope, qkv, heads, heads, source);
  return scope.emit(ops::CachedAttention{}, cache, qkv, source.sequences, source.places, source.owners);
}

}  // namespace lockstep::nn
