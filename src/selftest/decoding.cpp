#include "lockstep/ops/decoding.h"

#include <algorithm>

#include "selftest/families.h"

namespace lockstep::selftest {
namespace {

using ops::CachedAttention, ops::WriteCache;

/// Where a key lies in a cache of this shape.
int64_t cached_key(const Shape& cache, int64_t sequence, int64_t head, int64_t position) {
  return ((sequence * cache[1] + head) * cache[2] + position) * cache[3];
}

void write_cache(Call& call) {
  const Shape& cache = call.shape(WriteCache::kCache);
  const Shape& qkv = call.shape(WriteCache::kQkv);
  const int64_t depth = cache[3] / 2;
  call.out[WriteCache::kNewCache] = call.in[WriteCache::kCache];
  call.out[WriteCache::kNewBucketCache] = call.in[WriteCache::kBucketCache];
  for (int64_t row = 0; row < qkv.rows(); ++row) {
    const int64_t sequence = call.integer(WriteCache::kSequences, row);
    const Real* keys = &call.in[WriteCache::kQkv][(row + 1) * qkv.back() - cache[1] * cache[3]];
    for (int64_t head = 0; head < cache[1] && sequence >= 0; ++head) {
      const int64_t at = cached_key(cache, sequence, head, call.integer(WriteCache::kPositionIds, row));
      std::copy_n(keys + head * depth, depth, &call.out[WriteCache::kNewCache][at]);
      std::copy_n(keys + (cache[1] + head) * depth, depth, &call.out[WriteCache::kNewCache][at + depth]);
      if (!call.has(WriteCache::kBuckets)) continue;
      const int64_t rounds = call.shape(WriteCache::kBucketCache).back();
      std::copy_n(&call.in[WriteCache::kBuckets][(row * cache[1] + head) * rounds], rounds,
                  &call.out[WriteCache::kNewBucketCache][at / cache[3] * rounds]);
    }
  }
}

/// The positions that a token sees, each as often as it counts. entry_at(position) numbers a position's entry in both
/// caches.
template <class EntryAt>
std::vector<int64_t> positions_seen(const Call& call, int64_t own, const EntryAt& entry_at) {
  using Self = CachedAttention;
  const int64_t chunk = call.op<Self>().chunk;
  const bool hashed = call.has(Self::kBucketCache);
  std::vector<int64_t> positions;
  if (hashed && own >= chunk) {
    const int64_t rounds = call.shape(Self::kBucketCache).back();
    const auto bucket = [&](int64_t position, int64_t round) {
      return call.integer(Self::kBucketCache, entry_at(position) * rounds + round);
    };
    for (int64_t pair = 0; pair < own * rounds; ++pair) {
      if (bucket(pair / rounds, pair % rounds) == bucket(own, pair % rounds)) positions.push_back(pair / rounds);
    }
  }
  if (!positions.empty()) return positions;
  const int64_t window = call.op<Self>().window;
  for (int64_t position = 0; position <= own; ++position) {
    if (window > 0 && position <= own - window) continue;
    if (hashed ? position < own || own == 0 : chunk == 0 || position / chunk + 1 >= own / chunk)
      positions.push_back(position);
  }
  return positions;
}

void cached_attention(Call& call) {
  using Self = CachedAttention;
  const Shape& cache = call.shape(Self::kCache);
  const Shape& qkv = call.shape(Self::kQkv);
  const int64_t depth = cache[3] / 2;
  const int64_t heads = qkv.back() / depth - 2 * cache[1];
  for (int64_t row = 0; row < qkv.rows(); ++row) {
    const int64_t sequence = call.integer(Self::kSequences, row);
    for (int64_t head = 0; head < heads && sequence >= 0; ++head) {
      const auto entry_at = [&](int64_t position) {
        const int64_t owner = call.integer(Self::kOwners, sequence * cache[2] + position);
        return cached_key(cache, owner, head * cache[1] / heads, position) / cache[3];
      };
      std::vector<const Real*> keys;
      for (const int64_t position : positions_seen(call, call.integer(Self::kPositionIds, row), entry_at)) {
        keys.push_back(&call.in[Self::kCache][entry_at(position) * cache[3]]);
      }
      const Real* query = &call.in[Self::kQkv][row * qkv.back() + head * depth];
      Reals scores(keys.size());
      for (std::size_t key = 0; key < keys.size(); ++key) {
        for (int64_t d = 0; d < depth; ++d) scores[key] += query[d] * keys[key][d] / std::sqrt(depth);
      }
      const Real normalizer = log_sum_exp(scores);
      for (std::size_t key = 0; key < keys.size(); ++key) {
        for (int64_t d = 0; d < depth; ++d) {
          call.out[Self::kY][(row * heads + head) * depth + d] += exp(scores[key] - normalizer) * keys[key][depth + d];
        }
      }
    }
  }
}

struct CacheCase {
  int64_t heads;
  int64_t kv_heads;
  int64_t depth;
  int64_t capacity;
  std::vector<double> sequences;
  std::vector<double> positions;
  double deviation = 1;
  int64_t chunk = 0;
  int64_t buckets = 0;
  int64_t window = 0;

  void operator()(Example& example) const {
    constexpr int64_t kSequences = 3;
    const int64_t rows = std::ssize(positions);
    const Value cache = example.input("cache", example.working({kSequences, kv_heads, capacity, 2 * depth}));
    const Value qkv =
        example.input("qkv", example.working({rows, (heads + 2 * kv_heads) * depth}), normal(0, deviation));
    const Value in_sequence = example.input("sequences", i32({rows}), cycle(sequences));
    const Value at_position = example.input("positions", i32({rows}), cycle(positions));
    const Value owners = example.input("owners", i32({kSequences, capacity}), integers_below(kSequences));
    std::vector inputs{cache, qkv, in_sequence, at_position};
    if (buckets > 0) {
      constexpr int64_t kRounds = 3;
      inputs.push_back(
          example.input("bucket_cache", i32({kSequences, heads, capacity, kRounds}), integers_below(buckets)));
      inputs.push_back(example.input("buckets", i32({rows, heads * kRounds}), integers_below(buckets)));
    }
    const std::vector<Value> written = example.emit_all(Op(WriteCache{}), inputs);
    example.output("y", example.emit(Op(CachedAttention{chunk, window}),
                                     {written[0], qkv, in_sequence, at_position, owners, written[1]}));
    example.output("new_cache", written[0]);
    if (buckets > 0) example.output("new_bucket_cache", written[1]);
  }
};

}  // namespace

void add_decoding(Table& table) {
  table.define(WriteCache::kName, write_cache);
  table.define(CachedAttention::kName, cached_attention);

  // {heads, kv_heads, depth, capacity, sequences, positions}
  table.add("cache/first_token", CacheCase{1, 1, 1, 1, {2}, {0}});
  table.add("cache/prompt", CacheCase{2, 2, 37, 9, {1, 1, 1, -1}, {3, 4, 5, 0}});
  table.add("cache/grouped", CacheCase{4, 2, 16, 40, {0, -1, 2}, {39, 0, 17}});
  table.add("cache/long", CacheCase{1, 1, 5, 300, {0, 1}, {299, 64}});
  table.add("cache/local", CacheCase{2, 2, 5, 30, {0, 1, 2, 0}, {29, 7, 8, 3}, 1, 4});
  table.add("cache/window", CacheCase{4, 2, 5, 30, {0, 1, 2, -1, 0}, {29, 5, 6, 0, 3}, 1, 0, 0, /*window=*/6});
  table.add("cache/local_window", CacheCase{1, 1, 5, 30, {0, 1, 2}, {27, 8, 9}, 1, 4, 0, /*window=*/6});
  table.add("cache/hashed", CacheCase{2, 2, 5, 30, {0, 1, 2, -1, 1}, {29, 0, 3, 0, 4}, 1, 4, 4});
  table.add("cache/hashed_alone", CacheCase{1, 1, 5, 9, {0}, {8}, 1, 4, 100000});
  // Scores pass 100, where exp() overflows. Each is off by a few times 100 * 2^-24, and so is its weight.
  table.add("cache/large_scores", CacheCase{2, 1, 8, 30, {0}, {29}, 60}, {.arithmetic = 3e-5});
}

}  // namespace lockstep::selftest
