#include <numeric>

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

template <class To, int N, class From>
KERNEL slice(ops::SliceLayout layout, int64_t samples, float factor, const From* x, const To* addend, To* y) {
  struct Terms {
    Pack<From, N> moved;
    Pack<To, N> added;
  };
  const int64_t written = layout.end - layout.begin;
  const auto place_in_y = [&](int64_t at) { return at / written * layout.y_size + layout.begin + at % written; };
  in_batches<2>(
      packs_of_thread<N>(samples * written),
      [&](int64_t at) {
        const int64_t element = layout.begin + at % written;
        return Terms{load_or_zero<N>(layout.is_covered(element) ? x : nullptr,
                                     at / written * layout.x_size + element + layout.shift),
                     load_or_zero<N>(addend, place_in_y(at))};
      },
      [&](int64_t at, const Terms& terms) {
        store<N>(y + place_in_y(at), [&](int i) { return terms.moved[i] * factor + terms.added[i]; });
      });
}

struct Extent {
  int64_t rows;
  int64_t width;
};

template <class To, int N, class From>
KERNEL copy_matrix(Extent to, To* destination, Extent from, const From* source) {
  const Stride packs = packs_of_thread<N>(to.rows * to.width);
  for (int64_t at = packs.first; at < packs.end; at += packs.stride) {
    const int64_t row = at / to.width;
    const int64_t column = at % to.width;
    store<N>(destination + at, [&](int i) {
      return row < from.rows && column + i < from.width ? to_float(source[row * from.width + column + i]) : 0.0F;
    });
  }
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
  const Tensor& x = launch.inputs[Slice::kX];
  const Tensor& y = launch.outputs[Slice::kY];
  const ops::SliceLayout layout(op, x.shape(), y.data == launch.inputs[Slice::kAddend].data);
  const int64_t samples = x.shape()[0];
  if (layout.begin == layout.end) return;
  with_packs(y, std::gcd(std::gcd(layout.x_size, layout.y_size), layout.shift), [&]<class To, int N>(Packing<To, N>) {
    with_element_type(x, [&]<class From>(From) {
      start(slice<To, N, From>, grid_for_packs(samples * (layout.end - layout.begin) / N), stream, layout, samples,
            op.factor, launch.in<From>(Slice::kX), launch.in<To>(Slice::kAddend), launch.out<To>(Slice::kY));
    });
  });
}

void copy_corner(const Tensor& destination, const Tensor& source, cudaStream_t stream) {
  const auto extent = [](const Tensor& tensor) { return Extent{tensor.shape().rows(), tensor.shape().back()}; };
  with_packs(destination, destination.shape().back(), [&]<class To, int N>(Packing<To, N>) {
    with_element_type(source, [&]<class From>(From) {
      start(copy_matrix<To, N, From>, grid_for_packs(destination.elements() / N), stream, extent(destination),
            static_cast<To*>(destination.data), extent(source), static_cast<const From*>(source.data));
    });
  });
}

}  // namespace lockstep::cuda
