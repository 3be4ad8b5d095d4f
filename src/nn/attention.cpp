#include "lockstep/nn/attention.h"

#include "lockstep/nn/batch.h"
#include "lockstep/nn/layers.h"
#include "lockstep/ops/attention.h"
#include "lockstep/ops/decoding.h"
#include "lockstep/ops/hashing.h"
#include "lockstep/ops/rotary.h"

namespace lockstep::nn {
namespace {

/// A cache with `width` elements for each head of each position.
Value cache_of(const Scope& scope, DType dtype, int64_t heads, int64_t width, const Decoding& decoding) {
  const Shape shape{decoding.owners.shape()[0], heads, decoding.owners.shape()[1], width};
  return scope.state({.name = scope.path(), .kind = StateKind::kCache, .type = {dtype, shape}});
}

Value key_value_cache(const Scope& scope, const Heads& heads, const Decoding& decoding) {
  return cache_of(scope / "cache", scope.precision(), heads.keys, 2 * heads.width, decoding);
}

Value pack(const Scope& scope, const Qkv& qkv) {
  return qkv.values ? concatenate(scope, {qkv.queries, qkv.keys, qkv.values}) : qkv.queries;
}

Value attend_through_cache(const Scope& scope, Value qkv, Value hash_buckets, const Attention& options) {
  const Decoding& decoding = options.decoding.value();
  const Value cache = key_value_cache(scope, options.heads, decoding);
  const Value bucket_cache = options.hashing ? cache_of(scope / "bucket_cache", DType::kI32, options.heads.keys,
                                                        options.hashing->rounds, decoding)
                                             : Value{};
  const auto caches =
      scope.emit_all(ops::WriteCache{}, cache, qkv, decoding.sequences, decoding.positions, bucket_cache, hash_buckets);
  return scope.emit(ops::CachedAttention{.chunk = options.chunk, .window = options.window},
                    caches[ops::WriteCache::kNewCache], qkv, decoding.sequences, decoding.positions, decoding.owners,
                    caches[ops::WriteCache::kNewBucketCache]);
}

/// Each token's hash buckets. Training draws new rotations for each step, and everything else uses the first step's.
Value hash(const Scope& scope, Value queries, const Heads& heads, const Hashing& hashing) {
  const Shape shape{heads.queries, hashing.rounds, heads.width, hashing.buckets / 2};
  const Value rotations =
      (scope / "rotations").emit(ops::RandomNormal{shape, (scope / "rotations").random()}, step_position(scope));
  return scope.emit(ops::HashTokens{}, queries, rotations);
}

}  // namespace

Value attend(const Scope& scope, Qkv qkv, const Attention& options) {
  const auto heads = static_cast<int>(options.heads.queries);
  const auto kv_heads = static_cast<int>(options.heads.keys);
  Value hash_buckets;
  if (options.hashing) {
    qkv.keys = to_unit_rms(scope / "keys", qkv.queries, options.heads.width, /*epsilon=*/1e-6);
    const bool has_chunks = qkv.queries.shape()[1] > options.chunk;
    if (has_chunks || options.decoding) hash_buckets = hash(scope, qkv.queries, options.heads, *options.hashing);
  }
  if (options.angles) {
    qkv = Qkv::packed(scope.emit(ops::Rotary{{heads, kv_heads}}, pack(scope, qkv), options.angles));
  }
  if (options.decoding) return attend_through_cache(scope, pack(scope, qkv), hash_buckets, options);

  Value order;
  if (options.hashing && hash_buckets) {
    order = scope.emit(ops::SortByBucket{static_cast<std::int32_t>(options.hashing->buckets)}, hash_buckets,
                       options.lengths);
  }
  const ops::Attention op{{.heads = heads,
                           .kv_heads = kv_heads,
                           .causal = options.causal,
                           .window = options.window,
                           .chunk = options.chunk,
                           .avoids_self = options.hashing.has_value(),
                           .dropout = scope.training() ? static_cast<float>(options.dropout) : 0,
                           .random = scope.random()}};
  const Value positions = op.options.dropout > 0 ? stream_positions(scope, qkv.queries.shape()[0]) : Value{};
  return scope.emit(op, qkv.queries, qkv.keys, qkv.values, options.lengths, order, options.edges, positions);
}

// The ops on a cache take packed queries, keys and values. These two fill the parts that their op does not read with
// copies, so the keys must have as many heads as the queries.
void remember(const Scope& scope, Value keys, Value values, const Heads& heads, const Decoding& source) {
  const Value qkv = pack(scope, {keys, keys, values});
  scope.emit(ops::WriteCache{}, key_value_cache(scope, heads, source), qkv, source.sequences, source.positions);
}

Value recall(const Scope& scope, Value queries, const Heads& heads, const Decoding& source) {
  const Value qkv = pack(scope, {queries, queries, queries});
  const Value cache = key_value_cache(scope, heads, source);
  return scope.emit(ops::CachedAttention{}, cache, qkv, source.sequences, source.positions, source.owners);
}

}  // namespace lockstep::nn
