#pragma once

#include <bit>

#include "backend/cuda/kernels/threads.cuh"

/// Kernels in which a thread keeps to one pack of a matrix's columns, so that what belongs to a column stays in
/// registers. A sum down the columns takes two kernels: blocks leave partial sums, then a warp adds up each column's.
namespace lockstep::cuda {

/// A kernel that leaves no partial sums is free to have more blocks.
constexpr int kApplyBlocks = 12 * kMultiprocessors;

/// A block is `lanes` packs wide, and its other threads take neighbouring rows. The grid is `groups` blocks wide and
/// `chunks` high, and moves down the matrix as one.
struct Columns {
  Columns(const Shape& matrix, int pack, int64_t most_blocks = kColumnBlocks)
      : rows(matrix.rows()),
        width(matrix.back()),
        lanes(static_cast<int>(std::bit_ceil<std::uint64_t>(std::min<int64_t>(width / pack, kWarp)))),
        groups(ceil_div(width / pack, lanes)),
        chunks(std::clamp<int64_t>(most_blocks / groups, 1, ceil_div(rows, kThreads / lanes * kBatch))) {}

  Grid grid() const { return {groups, chunks}; }

  /// This thread's first column, which may lie past the matrix's width.
  template <int N>
  __device__ int64_t column_of_thread() const {
    return (int64_t{blockIdx.x} * lanes + threadIdx.x % lanes) * N;
  }

  /// This thread's share of the rows from `begin` to `end`.
  __device__ Stride rows_of_thread(int64_t begin, int64_t end) const {
    const int64_t height = kThreads / lanes;
    return {begin + blockIdx.y * height + threadIdx.x / lanes, end, chunks * height};
  }

  /// Where a column's partial sums start. `sum` counts from 0.
  __device__ int64_t partials_at(int sum, int64_t column) const { return (sum * width + column) * chunks; }

  int64_t rows;
  int64_t width;
  int lanes;
  int64_t groups;
  int64_t chunks;
};

/// Adds up the block's `values` column by column. All threads call it.
template <int N>
__device__ void leave_partial_sums(const Columns& columns, int sum, const Floats<N>& values, float* partials) {
  __shared__ std::array<Floats<kWarp * N>, kWarps> of_warp;
  unrolled<N>([&](int i) {
    const float total = across_warp(values[i], Plus{}, columns.lanes);
    if (lane() < columns.lanes) of_warp[warp_in_block()][lane() * N + i] = total;
  });
  __syncthreads();
  const int64_t block_width = int64_t{columns.lanes} * N;
  const int64_t column = blockIdx.x * block_width + threadIdx.x;
  if (threadIdx.x < block_width && column < columns.width) {
    float total = 0;
    unrolled<kWarps>([&](int warp) { total += of_warp[warp][threadIdx.x]; });
    partials[columns.partials_at(sum, column) + blockIdx.y] = total;
  }
  __syncthreads();  // The next call writes the same array.
}

/// Adds up one column's partial sums. All lanes of a warp call it.
inline __device__ double column_total(const Columns& columns, int sum, int64_t column, const float* partials) {
  double total = 0;
  const float* line = partials + columns.partials_at(sum, column);
  in_batches<8>(
      packs_of_lane<1>(columns.chunks), [&](int64_t chunk) { return line[chunk]; },
      [&](int64_t /*chunk*/, float partial) { total += partial; });
  return across_warp(total);
}

/// Where each sum's totals go. The unused places are null, and come last.
using ColumnTotals = std::array<float*, 3>;

void finish_column_sums(const Columns& columns, const float* partials, ColumnTotals totals, cudaStream_t stream);

}  // namespace lockstep::cuda
