#include "backend/cuda/kernels/threads.cuh"

namespace lockstep::cuda {

using ops::Slice, ops::SwapAxes;

namespace {

/// A warp for each row of y [..., outer, inner, width].
template <class T, int N>
KERNEL swap_axes(int64_t rows, int64_t outer, int64_t inner, int64_t width, const T* x, T* y) {
  const int64_t row = warp_in_grid();
  if (row >= rows) return;
  const int64_t source = (row / (outer * inner) * inner + row % inner) * outer + row / inner % outer;
  in_batches<kBatch>(
      packs_of_lane<N>(width), [&](int64_t at) { return load<N>(x + source * width + at); },
      [&](int64_t at, const Pack<T, N>& pack) { store<N>(y + row * width + at, [&](int i) { return pack[i]; }); });
}

/// A warp for each token of y.
template <class T, int N>
KERNEL slice(Slice op, int64_t rows, int64_t tokens, int64_t width, const T* x, const T* addend, T* y) {
  const int64_t row = warp_in_grid();
  if (row >= rows) return;
  const int64_t token = op.first + row % op.length;
  const T* source = token >= 0 && token < tokens ? x + (row / op.length * tokens + token) * width : nullptr;
  in_batches<kBatch>(
      packs_of_lane<N>(width),
      [&](int64_t at) {
        return std::array{load_or_zero<N>(source, at), load_or_zero<N>(addend, row * width + at)};
      },
      [&](int64_t at, const auto& terms) {
        store<N>(y + row * width + at, [&](int i) { return terms[0][i] + terms[1][i]; });
      });
}

}  // namespace

template <>
void enqueue(const SwapAxes& /*op*/, const Launch& launch, cudaStream_t stream) {
  const Tensor& y = launch.outputs[SwapAxes::kY];
  const Shape& shape = y.shape();
  with_packs(y, shape.back(), [&]<class T, int N>(Packing<T, N>) {
    start(swap_axes<T, N>, grid_for_warps(shape.rows()), stream, shape.rows(), shape[1], shape[2], shape.back(),
          launch.in<T>(SwapAxes::kX), launch.out<T>(SwapAxes::kY));
  });
}

template <>
void enqueue(const Slice& op, const Launch& launch, cudaStream_t stream) {
  const Tensor& y = launch.outputs[Slice::kY];
  const Shape& shape = y.shape();
  with_packs(y, shape.back(), [&]<class T, int N>(Packing<T, N>) {
    start(slice<T, N>, grid_for_warps(shape.rows()), stream, op, shape.rows(), launch.inputs[Slice::kX].shape()[1],
          shape.back(), launch.in<T>(Slice::kX), launch.in<T>(Slice::kAddend), launch.out<T>(Slice::kY));
  });
}

}  // namespace lockstep::cuda
