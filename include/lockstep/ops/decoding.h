#pragma once

#include <array>

#include "lockstep/graph/op.h"
#include "lockstep/ops/linear.h"

/// Ops for generating text. They have no gradients, and a row's bits never depend on the other rows.
///
/// A cache [S, kv_heads, capacity, 2 * D] holds a key and a value for each position of S sequences. A row of
/// qkv [..., (heads + 2 * kv_heads) * D] is a token, whose sequence and position are in two i32[...]. A row whose
/// sequence is negative is padding.
namespace lockstep::ops {

/// Stores each token's keys and values in the cache. For hashed attention, the token's hash buckets i32[..., heads *
/// rounds] go into a `bucket_cache` i32[S, heads, capacity, rounds].
struct WriteCache {
  static constexpr std::string_view kName = "write_cache";
  enum Input { kCache, kQkv, kSequences, kPositionIds, kBucketCache, kBuckets, kInputs };
  enum Output { kNewCache, kNewBucketCache };
  static constexpr std::array kAliases{updates(kNewCache, kCache), updates(kNewBucketCache, kBucketCache)};

  Types infer(const InputTypes& in) const;
};

/// -> [..., heads * D]. A token attends to its sequence up to its own position, and padding gives zeros. Neighbouring
/// heads share a key and a value. `owners` i32[S, capacity] says in which sequence's part of the cache each position of
/// a sequence lies, so that a beam takes over another's past without a copy.
///
/// With a `window`, a token sees only the last so many positions, its own included.
///
/// With a `chunk`, a token sees only its own chunk and the one before. With a `bucket_cache` it instead sees all
/// earlier positions, and its own only at position 0. From position `chunk` on, each earlier position then counts once
/// for every round in which the two share a hash bucket, unless no position shares one.
struct CachedAttention {
  static constexpr std::string_view kName = "cached_attention";
  enum Input { kCache, kQkv, kSequences, kPositionIds, kOwners, kBucketCache, kInputs };
  enum Output { kY };

  int64_t chunk = 0;
  int64_t window = 0;

  Types infer(const InputTypes& in) const;
};

/// The sizes and offsets that the kernels of WriteCache and CachedAttention share.
struct CacheLayout {
  constexpr CacheLayout(const int64_t* cache_shape, int64_t qkv_width)
      : kv_heads(cache_shape[1]),
        capacity(cache_shape[2]),
        depth(cache_shape[3] / 2),
        heads(qkv_width / depth - 2 * kv_heads) {}

  constexpr int64_t query_in_qkv(int64_t row, int64_t head) const {
    return (row * (heads + 2 * kv_heads) + head) * depth;
  }
  /// The key's value lies kv_heads * depth further on.
  constexpr int64_t key_in_qkv(int64_t row, int64_t kv_head) const { return query_in_qkv(row, heads + kv_head); }
  constexpr int64_t entry(int64_t sequence, int64_t kv_head, int64_t position) const {
    return (sequence * kv_heads + kv_head) * capacity + position;
  }
  /// The key's value follows it.
  constexpr int64_t key_in_cache(int64_t sequence, int64_t kv_head, int64_t position) const {
    return entry(sequence, kv_head, position) * 2 * depth;
  }
  constexpr int64_t kv_head_of(int64_t head) const { return head / (heads / kv_heads); }

  int64_t kv_heads;
  int64_t capacity;
  int64_t depth;
  int64_t heads;
};

/// The positions that one head of a token sees in CachedAttention.
struct CachedSight {
  KERNEL_FN CachedSight(const CachedAttention& op, int64_t own_position, bool hashed)
      : position(own_position),
        first(!hashed && op.chunk > 0 && position >= op.chunk ? (position / op.chunk - 1) * op.chunk : 0),
        end(hashed && position > 0 ? position : position + 1),
        by_bucket(hashed && position >= op.chunk) {
    if (op.window > 0 && end - first > op.window) first = end - op.window;
  }

  /// In how many rounds `other` shares the token's hash bucket. buckets_at(position) points to a position's hash
  /// buckets.
  template <class BucketsAt>
  KERNEL_FN int shared_buckets(int64_t other, int64_t rounds, const BucketsAt& buckets_at) const {
    int shared = 0;
    for (int64_t round = 0; round < rounds; ++round)
      shared += buckets_at(other)[round] == buckets_at(position)[round] ? 1 : 0;
    return shared;
  }

  int64_t position;
  int64_t first;
  int64_t end;
  bool by_bucket;
};

/// Linear for a few rows, where reading the weight takes all the time. A library would choose its order of summing by
/// the number of rows.
struct LinearByRows {
  static constexpr std::string_view kName = "linear_by_rows";
  enum Input { kX, kWeight, kBias, kAddend, kInputs };
  enum Output { kY };
  static constexpr std::array kAliases{may_overwrite(kY, kAddend)};

  Types infer(const InputTypes& in) const { return Linear{}.infer(in); }
};

}  // namespace lockstep::ops
