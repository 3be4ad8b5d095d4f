#include <cfloat>
#include <numbers>

#include "backend/cuda/kernels/threads.cuh"
#include "lockstep/ops/hashing.h"

namespace lockstep::cuda {

using ops::HashTokens, ops::RandomNormal, ops::SortByBucket;

namespace {

KERNEL random_normal(int64_t elements, RandomStream random, const int64_t* position, float* y) {
  const Stride share = packs_of_thread<1>(elements);
  for (int64_t at = share.first; at < share.end; at += share.stride) {
    const RandomBits bits = random.draw(*position, at);
    // The fast cosine is exact enough between -pi and pi.
    const float angle = std::numbers::pi_v<float> * (2 * unit_interval(bits.word[1]) - 1);
    y[at] = -sqrtf(-2 * logf(unit_interval(bits.word[0]))) * __cosf(angle);
  }
}

struct Rotations {
  int64_t hashes;  ///< Heads times rounds.
  int64_t rounds;
  int64_t depth;
  int half;
  const float* values;
};

/// A warp finds one hash bucket: that of one token, head and round. The lanes share out the rotation's columns.
template <class T>
KERNEL hash_tokens(int64_t count, Rotations rotations, const T* x, std::int32_t* buckets) {
  const int64_t index = warp_in_grid();
  if (index >= count) return;
  const T* vector = x + index / rotations.rounds * rotations.depth;
  const float* rotation = rotations.values + index % rotations.hashes * rotations.depth * rotations.half;

  float largest = -FLT_MAX;
  int bucket = 0;
  for (int column = lane(); column < rotations.half; column += kWarp) {
    float sum = 0;
    for (int64_t d = 0; d < rotations.depth; ++d) sum += to_float(vector[d]) * rotation[d * rotations.half + column];
    const int candidate = sum < 0 ? rotations.half + column : column;
    if (fabsf(sum) > largest || (fabsf(sum) == largest && candidate < bucket)) {
      largest = fabsf(sum);
      bucket = candidate;
    }
  }
  const bool wins = largest == across_warp(largest, Larger{});
  bucket = across_warp(wins ? bucket : 2 * rotations.half - 1, [](int a, int b) { return a < b ? a : b; });
  if (lane() == 0) buckets[index] = bucket;
}

/// A warp for each hash bucket of each line, and one for the line's padding. The warp counts the tokens that sort
/// before its bucket, and then lists the bucket's tokens.
KERNEL sort_by_bucket(int bucket_count, int64_t tokens, int64_t hashes, const std::int32_t* lengths,
                      const std::int32_t* buckets, std::int32_t* order) {
  const int64_t line = blockIdx.x;
  const int mine = static_cast<int>(blockIdx.y) * kWarps + warp_in_block();
  if (mine > bucket_count) return;
  const int64_t length = lengths != nullptr ? lengths[line / hashes] : tokens;
  const auto bucket_at = [&](int64_t place) {
    return place < length ? buckets[(line / hashes * tokens + place) * hashes + line % hashes] : bucket_count;
  };

  int next = 0;
  for (int64_t place = lane(); place < tokens; place += kWarp) next += bucket_at(place) < mine ? 1 : 0;
  next = across_warp(next);
  for (int64_t first = 0; first < tokens; first += kWarp) {
    const int64_t place = first + lane();
    const bool is_mine = place < tokens && bucket_at(place) == mine;
    const unsigned found = __ballot_sync(kAllLanes, is_mine);
    const unsigned lower_lanes = (1U << static_cast<unsigned>(lane())) - 1;
    if (is_mine) order[line * tokens + next + __popc(found & lower_lanes)] = static_cast<std::int32_t>(place);
    next += __popc(found);
  }
}

}  // namespace

template <>
void enqueue(const RandomNormal& op, const Launch& launch, cudaStream_t stream) {
  start(random_normal, grid_for_packs(op.shape.elements()), stream, op.shape.elements(), op.random,
        launch.in<int64_t>(RandomNormal::kPosition), launch.out<float>(RandomNormal::kY));
}

template <>
void enqueue(const HashTokens& /*op*/, const Launch& launch, cudaStream_t stream) {
  const Shape& shape = launch.inputs[HashTokens::kRotations].shape();
  const Rotations rotations{shape[0] * shape[1], shape[1], shape[2], static_cast<int>(shape[3]),
                            launch.in<float>(HashTokens::kRotations)};
  const int64_t count = launch.outputs[HashTokens::kBuckets].elements();
  with_element_type(launch.inputs[HashTokens::kX], [&]<class T>(T) {
    start(hash_tokens<T>, grid_for_warps(count), stream, count, rotations, launch.in<T>(HashTokens::kX),
          launch.out<std::int32_t>(HashTokens::kBuckets));
  });
}

template <>
void enqueue(const SortByBucket& op, const Launch& launch, cudaStream_t stream) {
  const Shape& shape = launch.inputs[SortByBucket::kBuckets].shape();
  start(sort_by_bucket, {shape[0] * shape[2], ceil_div(op.count + 1, kWarps)}, stream, op.count, shape[1], shape[2],
        launch.in<std::int32_t>(SortByBucket::kLengths), launch.in<std::int32_t>(SortByBucket::kBuckets),
        launch.out<std::int32_t>(SortByBucket::kOrder));
}

}  // namespace lockstep::cuda
