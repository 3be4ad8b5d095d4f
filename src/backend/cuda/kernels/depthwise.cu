#include "backend/cuda/kernels/images.cuh"

namespace lockstep::cuda {

using ops::Depthwise, ops::DepthwiseGradFilters;

namespace {

template <class T, int N>
KERNEL depthwise(Depthwise op, Images images, const T* x, const T* filters, const float* bias, T* y) {
  images.for_each_pack<N>([&](int64_t sample, int row, int column, int channel) {
    const int top = row - op.size / 2;
    const int left = column - op.size / 2;
    Floats<N> sums;
    unrolled<N>([&](int i) { sums[i] = bias != nullptr ? bias[channel + i] : 0; });
    for (int down = std::max(-top, 0); down < std::min(op.size, images.height - top); ++down) {
      in_batches<kBatch>(
          {std::max(-left, 0), std::min(op.size, images.width - left), 1},
          [&](int64_t across) {
            const int64_t tap = down * op.size + across;
            return std::array{
                load<N>(x + images.at(sample, top + down, left + static_cast<int>(across), channel)),
                load<N>(filters + (op.flipped ? op.size * op.size - 1 - tap : tap) * images.channels + channel)};
          },
          [&](int64_t /*across*/, const auto& pair) {
            unrolled<N>([&](int i) { sums[i] += pair[0][i] * pair[1][i]; });
          });
    }
    store<N>(y + images.at(sample, row, column, channel), [&](int i) { return sums[i]; });
  });
}

/// `shares` are [N, size, size, C], and each thread sums one pack of them over its sample's pixels.
template <class T, int N>
KERNEL depthwise_grad_filters(Images shares, Images images, const T* dy, const T* x, float* sums_by_sample) {
  shares.for_each_pack<N>([&](int64_t sample, int tap_row, int tap_column, int channel) {
    const int down = tap_row - shares.height / 2;
    const int across = tap_column - shares.width / 2;
    Floats<N> sums{};
    for (int row = std::max(-down, 0); row < std::min(images.height, images.height - down); ++row) {
      in_batches<kBatch>(
          {std::max(-across, 0), std::min(images.width, images.width - across), 1},
          [&](int64_t at) {
            const auto column = static_cast<int>(at);
            return std::array{load<N>(dy + images.at(sample, row, column, channel)),
                              load<N>(x + images.at(sample, row + down, column + across, channel))};
          },
          [&](int64_t /*at*/, const auto& pair) { unrolled<N>([&](int i) { sums[i] += pair[0][i] * pair[1][i]; }); });
    }
    store<N>(sums_by_sample + shares.at(sample, tap_row, tap_column, channel), [&](int i) { return sums[i]; });
  });
}

}  // namespace

template <>
void enqueue(const Depthwise& op, const Launch& launch, cudaStream_t stream) {
  const Tensor& x = launch.inputs[Depthwise::kX];
  const Images images(x.shape());
  with_packs(x, images.channels, [&]<class T, int N>(Packing<T, N>) {
    start(depthwise<T, N>, images.grid_of_lines(N), stream, op, images, launch.in<T>(Depthwise::kX),
          launch.in<T>(Depthwise::kFilters), launch.in<float>(Depthwise::kBias), launch.out<T>(Depthwise::kY));
  });
}

template <>
void enqueue(const DepthwiseGradFilters& op, const Launch& launch, cudaStream_t stream) {
  using Self = DepthwiseGradFilters;
  const Tensor& x = launch.inputs[Self::kX];
  const Images images(x.shape());
  const Images shares({images.samples, op.size, op.size, images.channels});
  with_packs(x, images.channels, [&]<class T, int N>(Packing<T, N>) {
    start(depthwise_grad_filters<T, N>, shares.grid_of_lines(N), stream, shares, images, launch.in<T>(Self::kDy),
          launch.in<T>(Self::kX), launch.out<float>(Self::kShares));
  });
}

}  // namespace lockstep::cuda
