#include "backend/cuda/kernels/columns.cuh"

namespace lockstep::cuda {

using ops::ColumnSum;

namespace {

template <class T, int N>
KERNEL sum_columns(Columns columns, const T* x, float* partials) {
  const int64_t column = columns.column_of_thread<N>();
  Floats<N> sums{};
  if (column < columns.width) {
    in_batches<8>(
        columns.rows_of_thread(0, columns.rows), [&](int64_t row) { return load<N>(x + row * columns.width + column); },
        [&](int64_t /*row*/, const Pack<T, N>& values) { unrolled<N>([&](int i) { sums[i] += values[i]; }); });
  }
  leave_partial_sums<N>(columns, 0, sums, partials);
}

KERNEL
add_up_partials(Columns columns, const float* partials, ColumnTotals totals) {
  const int64_t column = warp_in_grid();
  if (column >= columns.width) return;
  const int sum = static_cast<int>(blockIdx.y);
  const double total = column_total(columns, sum, column, partials);
  if (lane() == 0) (sum == 0 ? totals[0] : sum == 1 ? totals[1] : totals[2])[column] = static_cast<float>(total);
}

}  // namespace

void finish_column_sums(const Columns& columns, const float* partials, ColumnTotals totals, cudaStream_t stream) {
  const Grid grid{grid_for_warps(columns.width).blocks,
                  std::find(totals.begin(), totals.end(), nullptr) - totals.begin()};
  start(add_up_partials, grid, stream, columns, partials, totals);
}

template <>
void enqueue(const ColumnSum& /*op*/, const Launch& launch, cudaStream_t stream) {
  const Tensor& x = launch.inputs[ColumnSum::kX];
  auto* partials = launch.scratch<float>();
  with_packs(x, x.shape().back(), [&]<class T, int N>(Packing<T, N>) {
    const Columns columns(x.shape(), N);
    start(sum_columns<T, N>, columns.grid(), stream, columns, launch.in<T>(ColumnSum::kX), partials);
    finish_column_sums(columns, partials, {launch.out<float>(ColumnSum::kSum)}, stream);
  });
}

}  // namespace lockstep::cuda
