#include "lockstep/ops/hashing.h"

#include <omp.h>

#include <numbers>

#include "backend/cpu/simd/loops.h"

namespace lockstep::cpu {

using ops::HashTokens, ops::RandomNormal, ops::SortByBucket;

namespace {

constexpr int64_t kHashedVecs = kTokensHashedAtOnce / kLanes;

/// The largest number that each lane has met, and where it first did.
struct FirstLargest {
  KERNEL_FN void meet(Vec candidate, float index) {
    indices = candidate > values ? broadcast(index) : indices;
    values = max(candidate, values);
  }

  Vec values = broadcast(-__builtin_inff());
  Vec indices{};
};

/// by_column [depth, kTokensHashedAtOnce] gives each token a lane. rotation is [depth, half].
std::array<float, kTokensHashedAtOnce> find_buckets(const float* by_column, const float* rotation, int64_t depth,
                                                    int64_t half) {
  std::array<float, kTokensHashedAtOnce> buckets{};
  constexpr int64_t kColumns = 8;  // Sums in flight.
  for (int64_t vec = 0; vec < kHashedVecs; ++vec) {
    FirstLargest positive;
    FirstLargest negative;
    const auto meet_columns = [&]<int64_t kCount>(int64_t first) {
      std::array<Vec, kCount> sums{};
      for (int64_t d = 0; d < depth; ++d) {
        const Vec tokens = load(by_column + d * kTokensHashedAtOnce + vec * kLanes);
#pragma GCC unroll 8
        for (int64_t column = 0; column < kCount; ++column)
          sums[column] += tokens * rotation[d * half + first + column];
      }
#pragma GCC unroll 8
      for (int64_t column = 0; column < kCount; ++column) {
        positive.meet(sums[column], static_cast<float>(first + column));
        negative.meet(-sums[column], static_cast<float>(half + first + column));
      }
    };
    int64_t first = 0;
    for (; first + kColumns <= half; first += kColumns) meet_columns.template operator()<kColumns>(first);
    for (; first < half; ++first) meet_columns.template operator()<1>(first);
    store(&buckets[vec * kLanes], negative.values > positive.values ? negative.indices : positive.indices);
  }
  return buckets;
}

}  // namespace

template <>
void run<kIsa>(const RandomNormal& op, const Launch& launch) {
  const int64_t position = *launch.in<int64_t>(RandomNormal::kPosition);
  auto* y = launch.out<float>(RandomNormal::kY);
  parallel_rows(op.shape.elements(), 1, [=](int64_t at) {
    const RandomBits bits = op.random.draw(position, at);
    y[at] = __builtin_sqrtf(-2 * __builtin_logf(unit_interval(bits.word[0]))) *
            __builtin_cosf(2 * std::numbers::pi_v<float> * unit_interval(bits.word[1]));
  });
}

template <>
void run<kIsa>(const HashTokens& /*op*/, const Launch& launch) {
  const Tensor& input = launch.inputs[HashTokens::kX];
  const Shape& shape = launch.inputs[HashTokens::kRotations].shape();
  const int64_t heads = shape[0];
  const int64_t rounds = shape[1];
  const int64_t depth = shape[2];
  const auto* rotations = launch.in<float>(HashTokens::kRotations);
  auto* buckets = launch.out<std::int32_t>(HashTokens::kBuckets);

  with_element_type(input, [&]<class T>(T) {
    parallel_blocks(input.shape().rows(), kTokensHashedAtOnce, [&](int64_t begin, int64_t end) {
      float* by_column = launch.scratch<float>() + omp_get_thread_num() * depth * kTokensHashedAtOnce;
      for (int64_t head = 0; head < heads; ++head) {
        for (int64_t lane = 0; lane < kTokensHashedAtOnce; ++lane) {
          const T* x = launch.in<T>(HashTokens::kX) + (min(begin + lane, end - 1) * heads + head) * depth;
          for (int64_t d = 0; d < depth; ++d) by_column[d * kTokensHashedAtOnce + lane] = to_float(x[d]);
        }
        for (int64_t hash = head * rounds; hash < (head + 1) * rounds; ++hash) {
          const auto found = find_buckets(by_column, rotations + hash * depth * shape[3], depth, shape[3]);
          for (int64_t row = begin; row < end; ++row) {
            buckets[row * heads * rounds + hash] = static_cast<std::int32_t>(found[row - begin]);
          }
        }
      }
    });
  });
}

template <>
void run<kIsa>(const SortByBucket& op, const Launch& launch) {
  const Shape& shape = launch.inputs[SortByBucket::kBuckets].shape();
  const int64_t tokens = shape[1];
  const int64_t hashes = shape[2];
  const auto* lengths = launch.in<std::int32_t>(SortByBucket::kLengths);
  parallel_rows(shape[0] * hashes, tokens, [&](int64_t line) {
    const int64_t sample = line / hashes;
    const auto* buckets = launch.in<std::int32_t>(SortByBucket::kBuckets) + sample * tokens * hashes + line % hashes;
    auto* order = launch.out<std::int32_t>(SortByBucket::kOrder) + line * tokens;
    auto* starts = launch.scratch<std::int32_t>() + int64_t{omp_get_thread_num()} * (op.count + 1);
    const int64_t length = lengths != nullptr ? lengths[sample] : tokens;

    __builtin_memset(starts, 0, (op.count + 1) * sizeof(std::int32_t));
    for (int64_t place = 0; place < length; ++place) ++starts[buckets[place * hashes] + 1];
    for (int64_t bucket = 0; bucket < op.count; ++bucket) starts[bucket + 1] += starts[bucket];
    for (std::int32_t place = 0; place < tokens; ++place) {
      order[place < length ? starts[buckets[place * hashes]]++ : place] = place;
    }
  });
}

}  // namespace lockstep::cpu
