#include <cfloat>

#include "backend/cuda/kernels/threads.cuh"

namespace lockstep::cuda {

using ops::CachedAttention, ops::CacheLayout, ops::LinearByRows, ops::WriteCache;

namespace {

/// The rows of a launch, and where they stand.
template <class T>
struct Tokens {
  template <class Op>
  Tokens(const Op& /*op*/, const Launch& launch)
      : layout(launch.inputs[Op::kCache].shape().begin(), launch.inputs[Op::kQkv].shape().back()),
        count(launch.inputs[Op::kPositionIds].elements()),
        sequences(launch.in<std::int32_t>(Op::kSequences)),
        positions(launch.in<std::int32_t>(Op::kPositionIds)),
        qkv(launch.in<T>(Op::kQkv)),
        rounds(launch.inputs[Op::kBucketCache].data != nullptr ? launch.inputs[Op::kBucketCache].shape().back() : 0) {}

  CacheLayout layout;
  int64_t count;
  const std::int32_t* sequences;
  const std::int32_t* positions;
  const T* qkv;
  int64_t rounds;  ///< 0 without hashing.
};

/// A warp for each key and its value.
template <class T>
KERNEL write_cache(Tokens<T> tokens, const std::int32_t* buckets, T* cache, std::int32_t* bucket_cache) {
  const CacheLayout& layout = tokens.layout;
  const int64_t row = warp_in_grid() / layout.kv_heads;
  if (row >= tokens.count || tokens.sequences[row] < 0) return;
  const int64_t head = warp_in_grid() % layout.kv_heads;
  const T* from = tokens.qkv + layout.key_in_qkv(row, head);
  T* to = cache + layout.key_in_cache(tokens.sequences[row], head, tokens.positions[row]);
  for (int64_t d = lane(); d < layout.depth; d += kWarp) {
    to[d] = from[d];
    to[layout.depth + d] = from[layout.kv_heads * layout.depth + d];
  }
  for (int64_t round = lane(); round < tokens.rounds; round += kWarp) {
    bucket_cache[layout.entry(tokens.sequences[row], head, tokens.positions[row]) * tokens.rounds + round] =
        buckets[warp_in_grid() * tokens.rounds + round];
  }
}

/// A block for each head of each token. Its warps share out the positions, and their lanes the depth.
template <class T>
KERNEL cached_attention(Tokens<T> tokens, float scale, CachedAttention op, const std::int32_t* owners,
                        const std::int32_t* bucket_cache, const T* cache, float* scratch, T* y) {
  __shared__ std::array<Floats<kWarp>, kWarps> of_warp;
  const CacheLayout& layout = tokens.layout;
  const int64_t row = blockIdx.x / layout.heads;
  const int64_t head = blockIdx.x % layout.heads;
  const int64_t sequence = tokens.sequences[row];
  const ops::CachedSight sight(op, sequence < 0 ? -1 : tokens.positions[row], tokens.rounds > 0);
  const int64_t length = sight.end - sight.first;
  const int64_t kv_head = layout.kv_head_of(head);
  const auto entry_at = [&](int64_t position) {
    return layout.entry(owners[sequence * layout.capacity + position], kv_head, position);
  };
  const auto key_at = [&](int64_t position) { return cache + entry_at(sight.first + position) * 2 * layout.depth; };
  const auto shared_with = [&](int64_t other) {
    return sight.shared_buckets(other, tokens.rounds,
                                [&](int64_t position) { return bucket_cache + entry_at(position) * tokens.rounds; });
  };
  int shared = 0;
  if (sight.by_bucket) {
    for (int64_t position = threadIdx.x; position < length; position += kThreads) shared += shared_with(position);
    shared = across_block(shared);
  }

  const T* query = tokens.qkv + layout.query_in_qkv(row, head);
  float* scores = scratch + blockIdx.x * layout.capacity;
  float peak = -FLT_MAX;
  for (int64_t position = warp_in_block(); position < length; position += kWarps) {
    const T* key = key_at(position);
    float product = 0;
    for (int64_t d = lane(); d < layout.depth; d += kWarp) product += to_float(query[d]) * to_float(key[d]);
    product = scale * across_warp(product) + (shared > 0 ? logf(static_cast<float>(shared_with(position))) : 0);
    if (lane() == 0) scores[position] = product;
    peak = fmaxf(peak, product);
  }
  peak = across_block(peak, Larger{});
  float total = 0;
  for (int64_t position = threadIdx.x; position < length; position += kThreads)
    total += __expf(scores[position] - peak);
  total = across_block(total);

  for (int64_t first = 0; first < layout.depth; first += kWarp) {
    const int64_t d = first + lane();
    float mixed = 0;
    for (int64_t position = warp_in_block(); position < length && d < layout.depth; position += kWarps) {
      mixed += __expf(scores[position] - peak) * to_float(key_at(position)[layout.depth + d]);
    }
    of_warp[warp_in_block()][lane()] = mixed;
    __syncthreads();
    if (warp_in_block() == 0 && d < layout.depth) {
      float sum = 0;
      unrolled<kWarps>([&](int warp) { sum += of_warp[warp][lane()]; });
      store<1>(y + blockIdx.x * layout.depth + d, [&](int) { return length > 0 ? sum / total : 0.0F; });
    }
    __syncthreads();  // The next round writes the same array.
  }
}

struct Extents {
  int64_t rows;
  int64_t outputs;
  int64_t width;
};

/// A warp for each output. It reads that row of the weight once for several rows of x.
template <class T, int N>
KERNEL linear_by_rows(Extents size, const float* bias, const T* weight, const T* x, const T* addend, T* y) {
  constexpr int kRows = 4;
  const int64_t output = warp_in_grid();
  if (output >= size.outputs) return;
  for (int64_t top = 0; top < size.rows; top += kRows) {
    Floats<kRows> sums{};
    in_batches<kBatch>(
        packs_of_lane<N>(size.width), [&](int64_t column) { return load<N>(weight + output * size.width + column); },
        [&](int64_t column, const Pack<T, N>& weights) {
          unrolled<kRows>([&](int row) {
            if (top + row >= size.rows) return;
            const auto values = load<N>(x + (top + row) * size.width + column);
            unrolled<N>([&](int i) { sums[row] = fmaf(values[i], weights[i], sums[row]); });
          });
        });
    unrolled<kRows>([&](int row) {
      if (top + row >= size.rows) return;
      const float sum = across_warp(sums[row]);
      if (lane() != 0) return;
      const int64_t at = (top + row) * size.outputs + output;
      store<1>(y + at, [&](int) { return sum + load_or_zero<1>(bias, output)[0] + load_or_zero<1>(addend, at)[0]; });
    });
  }
}

}  // namespace

template <>
void enqueue(const WriteCache& op, const Launch& launch, cudaStream_t stream) {
  with_element_type(launch.inputs[WriteCache::kQkv], [&]<class T>(T) {
    const Tokens<T> tokens(op, launch);
    start(write_cache<T>, grid_for_warps(tokens.count * tokens.layout.kv_heads), stream, tokens,
          launch.in<std::int32_t>(WriteCache::kBuckets), launch.out<T>(WriteCache::kNewCache),
          launch.out<std::int32_t>(WriteCache::kNewBucketCache));
  });
}

template <>
void enqueue(const CachedAttention& op, const Launch& launch, cudaStream_t stream) {
  using Self = CachedAttention;
  with_element_type(launch.inputs[Self::kQkv], [&]<class T>(T) {
    const Tokens<T> tokens(op, launch);
    start(cached_attention<T>, {tokens.count * tokens.layout.heads}, stream, tokens,
          1 / std::sqrt(static_cast<float>(tokens.layout.depth)), op, launch.in<std::int32_t>(Self::kOwners),
          launch.in<std::int32_t>(Self::kBucketCache), launch.in<T>(Self::kCache), launch.scratch<float>(),
          launch.out<T>(Self::kY));
  });
}

template <>
void enqueue(const LinearByRows& /*op*/, const Launch& launch, cudaStream_t stream) {
  using Self = LinearByRows;
  const Tensor& x = launch.inputs[Self::kX];
  const Extents size{x.shape().rows(), launch.inputs[Self::kWeight].shape()[0], x.shape().back()};
  with_packs(x, size.width, [&]<class T, int N>(Packing<T, N>) {
    start(linear_by_rows<T, N>, grid_for_warps(size.outputs), stream, size, launch.in<float>(Self::kBias),
          launch.in<T>(Self::kWeight), launch.in<T>(Self::kX), launch.in<T>(Self::kAddend), launch.out<T>(Self::kY));
  });
}

}  // namespace lockstep::cuda
