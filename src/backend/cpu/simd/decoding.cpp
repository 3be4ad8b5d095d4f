#include <omp.h>

#include "backend/cpu/simd/loops.h"

namespace lockstep::cpu {

using ops::CachedAttention, ops::CacheLayout, ops::LinearByRows, ops::WriteCache;

namespace {

template <class T>
CacheLayout cache_layout(const Launch& launch) {
  return {launch.inputs[T::kCache].shape().begin(), launch.inputs[T::kQkv].shape().back()};
}

/// The rounds of hashing, or 0 without hashing.
template <class T>
int64_t rounds_in(const Launch& launch) {
  const Tensor& cache = launch.inputs[T::kBucketCache];
  return cache.data != nullptr ? cache.shape().back() : 0;
}

/// Attention for one head of one token. key_at(position) points to a key. On entry, `weights` holds how often each of
/// the `length` positions counts.
template <class T, class KeyAt>
void attend_to_cache(const T* query, KeyAt key_at, int64_t length, int64_t depth, float* weights, T* y) {
  const float scale = 1 / __builtin_sqrtf(static_cast<float>(depth));
  float peak = -__builtin_inff();
  for (int64_t position = 0; position < length; ++position) {
    const T* key = key_at(position);
    weights[position] = weights[position] == 1 ? 0 : __builtin_logf(weights[position]);
    weights[position] += scale * sum_packs(depth, [&](auto pack) { return pack.load(query) * pack.load(key); });
    peak = max(peak, weights[position]);
  }
  for_each_pack(0, length, [&](auto pack) { pack.store(weights, Math::exp(pack.load(weights) - peak)); });
  const float total = sum_packs(length, [&](auto pack) { return pack.load(weights); });
  for_each_pack(0, depth, [&](auto pack) {
    Vec mixed{};
    for (int64_t position = 0; position < length; ++position)
      mixed += weights[position] * pack.load(key_at(position) + depth);
    pack.store(y, mixed / total);
  });
}

constexpr int64_t kOutputsAtOnce = 4;
constexpr int64_t kRowsAtOnce = kIsa == Isa::kAvx512 ? 4 : 2;  // As many sums as the registers hold.

/// The products of some rows of x with some of the weight, each summed across its lanes at the very end.
template <class T>
KERNEL_FN auto dot_block(const std::array<const T*, kRowsAtOnce>& rows,
                         const std::array<const T*, kOutputsAtOnce>& weights, int64_t width) {
  std::array<std::array<Vec, kOutputsAtOnce>, kRowsAtOnce> sums{};
  for_each_pack(0, width, [&](auto pack) {
#pragma GCC unroll 4
    for (int64_t output = 0; output < kOutputsAtOnce; ++output) {
      // Prefetches the next block, because the processor's own prefetcher stops at the end of each page.
      __builtin_prefetch(weights[output] + kOutputsAtOnce * width + pack.first, 0, 2);
      const Vec weight = pack.load(weights[output]);
#pragma GCC unroll 4
      for (int64_t row = 0; row < kRowsAtOnce; ++row) sums[row][output] += pack.load(rows[row]) * weight;
    }
  });
  return sums;
}

/// kCount rows of a matrix from `first` on. Past the end, the last is taken again, so that one code does all rows.
template <std::size_t kCount, class T>
KERNEL_FN std::array<const T*, kCount> rows_from(const T* matrix, int64_t first, int64_t rows, int64_t width) {
  std::array<const T*, kCount> starts{};
  for (const T*& start : starts) start = matrix + min(first++, rows - 1) * width;
  return starts;
}

}  // namespace

template <>
void run<kIsa>(const WriteCache& /*op*/, const Launch& launch) {
  const CacheLayout layout = cache_layout<WriteCache>(launch);
  const auto* sequences = launch.in<std::int32_t>(WriteCache::kSequences);
  const auto* positions = launch.in<std::int32_t>(WriteCache::kPositionIds);
  const int64_t rounds = rounds_in<WriteCache>(launch);
  const auto* buckets = launch.in<std::int32_t>(WriteCache::kBuckets);
  auto* bucket_cache = launch.out<std::int32_t>(WriteCache::kNewBucketCache);
  with_element_type(launch.inputs[WriteCache::kQkv], [&]<class T>(T) {
    const T* qkv = launch.in<T>(WriteCache::kQkv);
    T* cache = launch.out<T>(WriteCache::kNewCache);
    parallel_rows(
        launch.inputs[WriteCache::kPositionIds].elements(), 2 * layout.kv_heads * layout.depth, [=](int64_t row) {
          if (sequences[row] < 0) return;
          for (int64_t head = 0; head < layout.kv_heads; ++head) {
            const T* from = qkv + layout.key_in_qkv(row, head);
            T* to = cache + layout.key_in_cache(sequences[row], head, positions[row]);
            __builtin_memcpy(to, from, layout.depth * sizeof(T));
            __builtin_memcpy(to + layout.depth, from + layout.kv_heads * layout.depth, layout.depth * sizeof(T));
            for (int64_t round = 0; round < rounds; ++round) {
              bucket_cache[layout.entry(sequences[row], head, positions[row]) * rounds + round] =
                  buckets[(row * layout.kv_heads + head) * rounds + round];
            }
          }
        });
  });
}

template <>
void run<kIsa>(const CachedAttention& op, const Launch& launch) {
  using Self = CachedAttention;
  const CacheLayout layout = cache_layout<Self>(launch);
  const int64_t rows = launch.inputs[Self::kPositionIds].elements();
  const auto* sequences = launch.in<std::int32_t>(Self::kSequences);
  const auto* positions = launch.in<std::int32_t>(Self::kPositionIds);
  const int64_t rounds = rounds_in<Self>(launch);
  with_element_type(launch.inputs[Self::kQkv], [&]<class T>(T) {
    // Tasks are ordered by head, so that each thread gets both short and long rows, and keeps one head's keys in its
    // cache.
    parallel_blocks(layout.heads * rows, 1, [&](int64_t task, int64_t /*end*/) {
      const int64_t head = task / rows;
      const int64_t row = task % rows;
      T* y = launch.out<T>(Self::kY) + (row * layout.heads + head) * layout.depth;
      if (sequences[row] < 0) return for_each_pack(0, layout.depth, [&](auto pack) { pack.store(y, Vec{}); });
      const ops::CachedSight sight(op, positions[row], rounds > 0);
      const auto entry_at = [layout, kv_head = layout.kv_head_of(head),
                             owners = launch.in<std::int32_t>(Self::kOwners) + sequences[row] * layout.capacity](
                                int64_t position) { return layout.entry(owners[position], kv_head, position); };
      const auto buckets_at = [&](int64_t position) {
        return launch.in<std::int32_t>(Self::kBucketCache) + entry_at(position) * rounds;
      };
      const auto key_at = [entry_at, first = sight.first, stride = 2 * layout.depth,
                           cache = launch.in<T>(Self::kCache)](int64_t position) {
        return cache + entry_at(first + position) * stride;
      };

      const int64_t length = sight.end - sight.first;
      float* counts = launch.scratch<float>() + omp_get_thread_num() * layout.capacity;
      bool shares_any = false;
      for (int64_t position = 0; position < length && sight.by_bucket; ++position) {
        counts[position] = static_cast<float>(sight.shared_buckets(position, rounds, buckets_at));
        shares_any = shares_any || counts[position] > 0;
      }
      if (!shares_any) for_each_pack(0, length, [&](auto pack) { pack.store(counts, broadcast(1)); });
      attend_to_cache(launch.in<T>(Self::kQkv) + layout.query_in_qkv(row, head), key_at, length, layout.depth, counts,
                      y);
    });
  });
}

template <>
void run<kIsa>(const LinearByRows& /*op*/, const Launch& launch) {
  using Self = LinearByRows;
  const int64_t rows = launch.inputs[Self::kX].shape().rows();
  const int64_t outputs = launch.inputs[Self::kWeight].shape()[0];
  const int64_t width = launch.inputs[Self::kWeight].shape()[1];
  const auto* bias = launch.in<float>(Self::kBias);
  with_element_type(launch.inputs[Self::kX], [&]<class T>(T) {
    const T* x = launch.in<T>(Self::kX);
    const T* weight = launch.in<T>(Self::kWeight);
    const T* addend = launch.in<T>(Self::kAddend);
    T* y = launch.out<T>(Self::kY);
    parallel_rows(ceil_div(outputs, kOutputsAtOnce), kOutputsAtOnce * width, [=](int64_t block) {
      const int64_t first = block * kOutputsAtOnce;
      const auto weights = rows_from<kOutputsAtOnce>(weight, first, outputs, width);
      for (int64_t top = 0; top < rows; top += kRowsAtOnce) {
        const auto sums = dot_block(rows_from<kRowsAtOnce>(x, top, rows, width), weights, width);
        for (int64_t row = top; row < min(top + kRowsAtOnce, rows); ++row) {
          for (int64_t output = first; output < min(first + kOutputsAtOnce, outputs); ++output) {
            const int64_t at = row * outputs + output;
            store_one(y + at, sum_lanes(sums[row - top][output - first]) + (bias != nullptr ? bias[output] : 0) +
                                  (addend != nullptr ? to_float(addend[at]) : 0));
          }
        }
      }
    });
  });
}

}  // namespace lockstep::cpu
