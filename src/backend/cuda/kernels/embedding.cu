#include "backend/cuda/kernels/threads.cuh"

namespace lockstep::cuda {

using ops::Embedding, ops::EmbeddingGrad, ops::Iota;

namespace {

KERNEL iota(int64_t elements, int64_t width, std::int32_t* y) {
  const Stride share = packs_of_thread<1>(elements);
  for (int64_t at = share.first; at < share.end; at += share.stride) y[at] = static_cast<std::int32_t>(at % width);
}

/// A warp for each id.
template <class T, int N>
KERNEL look_up(int64_t count, int64_t width, const std::int32_t* ids, const T* table, const T* addend, T* y) {
  const int64_t row = warp_in_grid();
  if (row >= count) return;
  const T* entry = ids[row] < 0 ? nullptr : table + ids[row] * width;
  in_batches<kBatch>(
      packs_of_lane<N>(width),
      [&](int64_t column) {
        return std::array{load_or_zero<N>(entry, column), load_or_zero<N>(addend, row * width + column)};
      },
      [&](int64_t column, const auto& operands) {
        store<N>(y + row * width + column, [&](int i) { return operands[0][i] + operands[1][i]; });
      });
}

/// An index of where each id occurs. The ids are cut into runs of 32, and bit r of a table row's line is set if run r
/// has that row's id. Setting bits gives the same result in any order, which adding floats would not.
struct IdIndex {
  const std::int32_t* ids;
  int64_t count;
  int64_t words;  ///< The words in one line.
  unsigned* lines;
};

KERNEL mark_runs(IdIndex index) {
  const int64_t place = packs_of_thread<1>(index.count).first;
  if (place >= index.count || index.ids[place] < 0) return;
  const int64_t run = place / kWarp;
  atomicOr(index.lines + index.ids[place] * index.words + run / kWarp, 1U << static_cast<unsigned>(run % kWarp));
}

/// Calls body(position) for each set bit, from the lowest.
template <class Body>
__device__ void for_each_bit(unsigned bits, const Body& body) {
  for (; bits != 0; bits &= bits - 1) body(__ffs(static_cast<int>(bits)) - 1);
}

/// A block owns a warp's width of one row of the table. Its warps share out the row's line, so that a common id does
/// not keep the card waiting for one warp.
template <class T, int N>
KERNEL gather_gradients(IdIndex index, int64_t width, const T* dy, const float* addend, float* dtable) {
  __shared__ std::array<std::array<Floats<kWarp>, N>, kWarps> of_warp;
  const int64_t row = blockIdx.x;
  const int64_t column = (int64_t{blockIdx.y} * kWarp + lane()) * N;
  const int warps = static_cast<int>(blockDim.x) / kWarp;

  Floats<N> sums{};
  const auto add_run = [&](int64_t first) {
    const bool is_mine = first + lane() < index.count && index.ids[first + lane()] == row;
    for_each_bit(__ballot_sync(kAllLanes, is_mine), [&](int place) {
      if (column >= width) return;
      const auto gradient = load<N>(dy + (first + place) * width + column);
      unrolled<N>([&](int i) { sums[i] += gradient[i]; });
    });
  };
  in_batches<8>(
      {warp_in_block(), index.words, warps}, [&](int64_t word) { return index.lines[row * index.words + word]; },
      [&](int64_t word, unsigned runs) {
        for_each_bit(runs, [&](int run) { add_run((word * kWarp + run) * kWarp); });
      });

  unrolled<N>([&](int i) { of_warp[warp_in_block()][i][lane()] = sums[i]; });
  __syncthreads();
  if (warp_in_block() != 0 || column >= width) return;
  for (int warp = 1; warp < warps; ++warp) unrolled<N>([&](int i) { sums[i] += of_warp[warp][i][lane()]; });
  bool changes = addend != dtable;  // Most rows of a large table get nothing.
  unrolled<N>([&](int i) { changes = changes || sums[i] != 0; });
  if (!changes) return;
  const auto before = load_or_zero<N>(addend, row * width + column);
  store<N>(dtable + row * width + column, [&](int i) { return sums[i] + before[i]; });
}

}  // namespace

template <>
void enqueue(const Iota& op, const Launch& launch, cudaStream_t stream) {
  start(iota, grid_for_packs(op.shape.elements()), stream, op.shape.elements(), op.shape.back(),
        launch.out<std::int32_t>(Iota::kY));
}

template <>
void enqueue(const Embedding& /*op*/, const Launch& launch, cudaStream_t stream) {
  const Shape& shape = launch.outputs[Embedding::kY].shape();
  with_packs(launch.outputs[Embedding::kY], shape.back(), [&]<class T, int N>(Packing<T, N>) {
    start(look_up<T, N>, grid_for_warps(shape.rows()), stream, shape.rows(), shape.back(),
          launch.in<std::int32_t>(Embedding::kIds), launch.in<T>(Embedding::kTable), launch.in<T>(Embedding::kAddend),
          launch.out<T>(Embedding::kY));
  });
}

template <>
void enqueue(const EmbeddingGrad& op, const Launch& launch, cudaStream_t stream) {
  const Tensor& dy = launch.inputs[EmbeddingGrad::kDy];
  const int64_t count = dy.shape().rows();
  const int64_t width = dy.shape().back();
  const IdIndex index{launch.in<std::int32_t>(EmbeddingGrad::kIds), count, embedding_index_words(count),
                      launch.scratch<unsigned>()};
  check(cudaMemsetAsync(index.lines, 0, op.table_rows * index.words * sizeof(unsigned), stream), "clearing an index");
  start(mark_runs, {ceil_div(count, kThreads)}, stream, index);

  const int threads = static_cast<int>(std::min<int64_t>(index.words * kWarp, kThreads));
  with_packs(dy, width, [&]<class T, int N>(Packing<T, N>) {
    start(gather_gradients<T, N>, {op.table_rows, ceil_div(width, kWarp * N), threads}, stream, index, width,
          launch.in<T>(EmbeddingGrad::kDy), launch.in<float>(EmbeddingGrad::kAddend),
          launch.out<float>(EmbeddingGrad::kDtable));
  });
}

}  // namespace lockstep::cuda
