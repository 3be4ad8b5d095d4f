#include "lockstep/ops/decoding.h"

#include <algorithm>

#include "selftest/families.h"

namespace lockstep::selftest {
namespace {

using ops::CachedAttention, ops::WriteCache;

/// Where a key lies in a cache of this shape.
int64_t cached_key(const Shape& cache, int64_t sequence, int64_t head, int64_t place) {
  return ((sequence * cache[1] + head) * cache[2] + place) * cache[3];
}

void write_cache(Call& call) {
  const Shape& cache = call.shape(WriteCache::kCache);
  const Shape& qkv = call.shape(WriteCache::kQkv);
  const int64_t depth = cache[3] / 2;
  call.out[WriteCache::kNewCache] = call.in[WriteCache::kCache];
  for (int64_t row = 0; row < qkv.rows(); ++row) {
    const int64_t sequence = call.integer(WriteCache::kSequences, row);
    const Real* keys = &call.in[WriteCache::kQkv][(row + 1) * qkv.back() - cache[1] * cache[3]];
    for (int64_t head = 0; head < cache[1] && sequence >= 0; ++head) {
      const int64_t at = cached_key(cache, sequence, head, call.integer(WriteCache::kPlaces, row));
      std::copy_n(keys + head * depth, depth, &call.out[WriteCache::kNewCache][at]);
      std::copy_n(keys + (cache[1] + head) * depth, depth, &call.out[WriteCache::kNewCache][at + depth]);
    }
  }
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
      const auto key_at = [&](int64_t place) {
        const int64_t owner = call.integer(Self::kOwners, sequence * cache[2] + place);
        return &call.in[Self::kCache][cached_key(cache, owner, head * cache[1] / heads, place)];
      };
      const Real* query = &call.in[Self::kQkv][row * qkv.back() + head * depth];
      Reals scores(call.integer(Self::kPlaces, row) + 1);
      for (int64_t place = 0; place < std::ssize(scores); ++place) {
        for (int64_t d = 0; d < depth; ++d) scores[place] += query[d] * key_at(place)[d] / std::sqrt(depth);
      }
      const Real normalizer = log_sum_exp(scores);
      for (int64_t place = 0; place < std::ssize(scores); ++place) {
        for (int64_t d = 0; d < depth; ++d) {
          call.out[Self::kY][(row * heads + head) * depth + d] +=
              exp(scores[place] - normalizer) * key_at(place)[depth + d];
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
  std::vector<double> places;
  double deviation = 1;

  void operator()(Example& example) const {
    constexpr int64_t kSequences = 3;
    const int64_t rows = std::ssize(places);
    const Value cache = example.input("cache", example.working({kSequences, kv_heads, capacity, 2 * depth}));
    const Value qkv =
        example.input("qkv", example.working({rows, (heads + 2 * kv_heads) * depth}), normal(0, deviation));
    const Value in_sequence = example.input("sequences", i32({rows}), cycle(sequences));
    const Value at_place = example.input("places", i32({rows}), cycle(places));
    const Value owners = example.input("owners", i32({kSequences, capacity}), integers_below(kSequences));
    const Value written = example.emit(Op(WriteCache{}), {cache, qkv, in_sequence, at_place});
    example.output("y", example.emit(Op(CachedAttention{}), {written, qkv, in_sequence, at_place, owners}));
    example.output("new_cache", written);
  }
};

}  // namespace

void add_decoding(Table& table) {
  table.define(WriteCache::kName, write_cache);
  table.define(CachedAttention::kName, cached_attention);

  // {heads, kv_heads, depth, capacity, sequences, places}
  table.add("cache/first_token", CacheCase{1, 1, 1, 1, {2}, {0}});
  table.add("cache/prompt", CacheCase{2, 2, 37, 9, {1, 1, 1, -1}, {3, 4, 5, 0}});
  table.add("cache/grouped", CacheCase{4, 2, 16, 40, {0, -1, 2}, {39, 0, 17}});
  table.add("cache/long", CacheCase{1, 1, 5, 300, {0, 1}, {299, 64}});
  // Scores pass 100, where exp() overflows. Each is off by a few times 100 * 2^-24, and so is its weight.
  table.add("cache/large_scores", CacheCase{2, 1, 8, 30, {0}, {29}, 60}, {.arithmetic = 3e-5});
}

}  // namespace lockstep::selftest
