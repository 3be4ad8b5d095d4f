#include "backend/cuda/kernels/peak.cuh"
// This header builds on definitions in the runtime's header, so it comes after that.
#include <cuda_fp8.h>

#include "lockstep/formulas/fp8.h"

namespace lockstep::cuda {

using ops::Peak, ops::ToFp8;

namespace {

template <class T, int N>
KERNEL find_peak(int64_t elements, const T* x, float* peak) {
  PeakOfThread own;
  in_batches<kBatch>(
      packs_of_thread<N>(elements), [&](int64_t at) { return load<N>(x + at); },
      [&](int64_t /*at*/, const Pack<T, N>& values) { unrolled<N>([&](int i) { own.note(values[i]); }); });
  own.publish(peak);
}

/// A block takes a square of this side, and a thread a run of kRun elements, first of a row and then of a column.
constexpr int kSquare = 64;
constexpr int kRun = ToFp8::kMultiple;
static_assert(kSquare * kSquare == kThreads * kRun);

using Fp8Run = Pack<std::uint8_t, kRun>;

template <class T>
KERNEL round_to_fp8(DType dtype, int64_t rows, int64_t width, const float* peak, const T* x, std::uint8_t* plain,
                    std::uint8_t* transposed, float* scale) {
  // A row has a word more than it needs, so that the runs of a column lie in different banks.
  __shared__ std::array<std::array<std::uint8_t, kSquare + 4>, kSquare> square;
  const int64_t squares_across = ceil_div(width, kSquare);
  const int64_t top = blockIdx.x / squares_across * kSquare;
  const int64_t left = blockIdx.x % squares_across * kSquare;
  const int line = static_cast<int>(threadIdx.x) / (kSquare / kRun);
  const int first = static_cast<int>(threadIdx.x) % (kSquare / kRun) * kRun;
  const float own_scale = formulas::fp8_scale(*peak, dtype);
  if (blockIdx.x == 0 && threadIdx.x == 0) *scale = own_scale;

  if (top + line < rows && left + first < width) {
    const int64_t at = (top + line) * width + left + first;
    const std::array halves{load<kRun / 2>(x + at), load<kRun / 2>(x + at + kRun / 2)};
    const float factor = 1 / own_scale;
    Fp8Run run;
    unrolled<kRun / 2>([&](int pair) {
      const auto& half = halves[pair / (kRun / 4)];
      const int i = 2 * pair % (kRun / 2);
      const unsigned both = __nv_cvt_float2_to_fp8x2({half[i] * factor, half[i + 1] * factor}, __NV_SATFINITE,
                                                     dtype == DType::kE4M3 ? __NV_E4M3 : __NV_E5M2);
      square[line][first + 2 * pair] = run.elements[2 * pair] = static_cast<std::uint8_t>(both);
      square[line][first + 2 * pair + 1] = run.elements[2 * pair + 1] = static_cast<std::uint8_t>(both >> 8U);
    });
    if (plain != nullptr) *reinterpret_cast<Fp8Run*>(plain + at) = run;
  }
  if (transposed == nullptr) return;
  __syncthreads();
  if (left + line < width && top + first < rows)
    store<kRun>(transposed + (left + line) * rows + top + first, [&](int i) { return square[first + i][line]; });
}

}  // namespace

template <>
void enqueue(const Peak& /*op*/, const Launch& launch, cudaStream_t stream) {
  const Tensor& x = launch.inputs[Peak::kX];
  with_packs(x, x.elements(), [&]<class T, int N>(Packing<T, N>) {
    start(find_peak<T, N>, grid_for_packs(x.elements() / N), stream, x.elements(), launch.in<T>(Peak::kX),
          cleared_peak(launch, Peak::kLargest, stream));
  });
}

template <>
void enqueue(const ToFp8& op, const Launch& launch, cudaStream_t stream) {
  const Shape& shape = launch.inputs[ToFp8::kX].shape();
  with_element_type(launch.inputs[ToFp8::kX], [&]<class T>(T) {
    start(round_to_fp8<T>, {ceil_div(shape.rows(), kSquare) * ceil_div(shape.back(), kSquare)}, stream, op.dtype,
          shape.rows(), shape.back(), launch.in<float>(ToFp8::kLargest), launch.in<T>(ToFp8::kX),
          launch.out<std::uint8_t>(ToFp8::kPlain), launch.out<std::uint8_t>(ToFp8::kTransposed),
          launch.out<float>(ToFp8::kScale));
  });
}

}  // namespace lockstep::cuda
