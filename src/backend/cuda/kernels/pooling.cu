#include "backend/cuda/kernels/pooling.cuh"

namespace lockstep::cuda {

using ops::GlobalAveragePool, ops::GlobalAveragePoolGrad, ops::MaxPool, ops::MaxPoolGrad;

namespace {

template <class T, int N>
KERNEL max_pool(ops::Window window, Images input, Images output, const T* x, T* y, std::uint8_t* winners) {
  output.for_each_pack<N>([&](int64_t sample, int row, int column, int channel) {
    const Maxima<N> found =
        find_maxima<N>(window, input, x, sample, row, column, channel, [](int /*i*/, float value) { return value; });
    const int64_t at = output.at(sample, row, column, channel);
    store<N>(y + at, [&](int i) { return found.best[i]; });
    store<N>(winners + at, [&](int i) { return found.winner[i]; });
  });
}

template <class T, int N>
KERNEL max_pool_grad(ops::Window window, Images input, Images output, const T* dy, const std::uint8_t* winners, T* dx) {
  input.for_each_pack<N>([&](int64_t sample, int row, int column, int channel) {
    const Floats<N> sums = gather_from_windows<N>(window, output, dy, winners, sample, row, column, channel);
    store<N>(dx + input.at(sample, row, column, channel), [&](int i) { return sums[i]; });
  });
}

/// A thread for each pack of y [N, C].
template <class T, int N>
KERNEL average(Images input, const T* x, T* y) {
  const int64_t at = packs_of_thread<N>(0).first;
  if (at >= input.samples * input.channels) return;
  const int64_t pixels = int64_t{input.height} * input.width;
  const T* first = x + input.at(at / input.channels, 0, 0, static_cast<int>(at % input.channels));
  Floats<N> sums{};
  in_batches<8>(
      {0, pixels, 1}, [&](int64_t pixel) { return load<N>(first + pixel * input.channels); },
      [&](int64_t /*pixel*/, const Pack<T, N>& values) { unrolled<N>([&](int i) { sums[i] += values[i]; }); });
  store<N>(y + at, [&](int i) { return sums[i] / static_cast<float>(pixels); });
}

template <class T, int N>
KERNEL average_grad(Images input, const T* dy, T* dx) {
  const float pixels = static_cast<float>(input.height) * static_cast<float>(input.width);
  input.for_each_pack<N>([&](int64_t sample, int row, int column, int channel) {
    const auto gradient = load<N>(dy + sample * input.channels + channel);
    store<N>(dx + input.at(sample, row, column, channel), [&](int i) { return gradient[i] / pixels; });
  });
}

}  // namespace

template <>
void enqueue(const MaxPool& op, const Launch& launch, cudaStream_t stream) {
  const Tensor& x = launch.inputs[MaxPool::kX];
  const Images output(launch.outputs[MaxPool::kY].shape());
  with_packs(x, output.channels, [&]<class T, int N>(Packing<T, N>) {
    start(max_pool<T, N>, output.grid_of_lines(N), stream, op.window, Images(x.shape()), output,
          launch.in<T>(MaxPool::kX), launch.out<T>(MaxPool::kY), launch.out<std::uint8_t>(MaxPool::kWinners));
  });
}

template <>
void enqueue(const MaxPoolGrad& op, const Launch& launch, cudaStream_t stream) {
  const Tensor& dy = launch.inputs[MaxPoolGrad::kDy];
  const Images input(op.input_shape);
  with_packs(dy, input.channels, [&]<class T, int N>(Packing<T, N>) {
    start(max_pool_grad<T, N>, input.grid_of_lines(N), stream, op.window, input, Images(dy.shape()),
          launch.in<T>(MaxPoolGrad::kDy), launch.in<std::uint8_t>(MaxPoolGrad::kWinners),
          launch.out<T>(MaxPoolGrad::kDx));
  });
}

template <>
void enqueue(const GlobalAveragePool& /*op*/, const Launch& launch, cudaStream_t stream) {
  const Tensor& x = launch.inputs[GlobalAveragePool::kX];
  const Images input(x.shape());
  with_packs(x, input.channels, [&]<class T, int N>(Packing<T, N>) {
    start(average<T, N>, {ceil_div(input.samples * input.channels / N, kThreads)}, stream, input,
          launch.in<T>(GlobalAveragePool::kX), launch.out<T>(GlobalAveragePool::kY));
  });
}

template <>
void enqueue(const GlobalAveragePoolGrad& op, const Launch& launch, cudaStream_t stream) {
  using Self = GlobalAveragePoolGrad;
  const Images input(op.input_shape);
  with_packs(launch.inputs[Self::kDy], input.channels, [&]<class T, int N>(Packing<T, N>) {
    start(average_grad<T, N>, input.grid_of_lines(N), stream, input, launch.in<T>(Self::kDy), launch.out<T>(Self::kDx));
  });
}

}  // namespace lockstep::cuda
