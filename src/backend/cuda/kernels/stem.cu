#include "backend/cuda/kernels/pooling.cuh"
#include "lockstep/formulas/activation.h"

namespace lockstep::cuda {

using ops::NormPool, ops::NormPoolGrad, ops::SpaceToDepth;

namespace {

template <class T, int N>
KERNEL gather_squares(ops::SquareSource source, Images output, const T* x, T* y) {
  output.for_each_pack<N>([&](int64_t sample, int row, int column, int channel) {
    store<N>(y + output.at(sample, row, column, channel), [&](int i) {
      const int64_t place = source(sample, row, column, channel + i);
      return place >= 0 ? to_float(x[place]) : 0.0F;
    });
  });
}

/// A batch norm's inputs other than x.
struct Normalization {
  template <class Self>
  Normalization(const Self& /*op*/, const Launch& launch)
      : real_samples(launch.in<std::int32_t>(Self::kRealRows)),
        mean(launch.in<float>(Self::kStatistics)),
        inverse_deviation(mean + launch.inputs[Self::kGain].elements()),
        gain(launch.in<float>(Self::kGain)),
        bias(launch.in<float>(Self::kBias)) {}

  const std::int32_t* real_samples;
  const float* mean;
  const float* inverse_deviation;
  const float* gain;
  const float* bias;
};

template <class T, int N>
KERNEL normalize_and_pool(ops::Window window, Images input, Images output, Normalization norm, const T* x, T* y,
                          std::uint8_t* winners, T* winning_x) {
  output.for_each_pack<N>([&](int64_t sample, int row, int column, int channel) {
    Maxima<N> found{};
    if (sample < *norm.real_samples) {
      const auto mean = load<N>(norm.mean + channel);
      const auto bias = load<N>(norm.bias + channel);
      Floats<N> scale;
      unrolled<N>([&](int i) { scale[i] = norm.gain[channel + i] * norm.inverse_deviation[channel + i]; });
      found = find_maxima<N>(window, input, x, sample, row, column, channel,
                             [&](int i, float value) { return (value - mean[i]) * scale[i] + bias[i]; });
    }
    const int64_t at = output.at(sample, row, column, channel);
    store<N>(y + at, [&](int i) { return formulas::relu(found.best[i]); });
    store<N>(winners + at, [&](int i) { return found.winner[i]; });
    store<N>(winning_x + at, [&](int i) { return found.source[i]; });
  });
}

template <class T, int N>
KERNEL pooled_input_gradient(ops::Window window, Images input, Images output, Normalization norm, const float* dgain,
                             const float* dbias, const T* dy, const std::uint8_t* winners, const T* x, T* dx) {
  const int64_t pixels = int64_t{*norm.real_samples} * input.height * input.width;
  const float per_pixel = 1 / fmaxf(static_cast<float>(pixels), 1);
  input.for_each_pack<N>([&](int64_t sample, int row, int column, int channel) {
    const int64_t at = input.at(sample, row, column, channel);
    if (sample >= *norm.real_samples) return store_zeros<N>(dx + at);
    const auto values = load<N>(x + at);
    const Floats<N> gradient = gather_from_windows<N>(window, output, dy, winners, sample, row, column, channel);
    const std::array of_channel{load<N>(norm.mean + channel), load<N>(norm.inverse_deviation + channel),
                                load<N>(norm.gain + channel), load<N>(norm.bias + channel),
                                load<N>(dgain + channel),     load<N>(dbias + channel)};
    store<N>(dx + at, [&](int i) {
      const float centred = values[i] - of_channel[0][i];
      const float scale = of_channel[2][i] * of_channel[1][i];
      const float gated = centred * scale + of_channel[3][i] > 0 ? gradient[i] : 0.0F;
      return scale * (gated - (of_channel[5][i] + centred * of_channel[1][i] * of_channel[4][i]) * per_pixel);
    });
  });
}

}  // namespace

template <>
void enqueue(const SpaceToDepth& op, const Launch& launch, cudaStream_t stream) {
  const Tensor& x = launch.inputs[SpaceToDepth::kX];
  const Images output(op.shape);
  with_packs(x, output.channels, [&]<class T, int N>(Packing<T, N>) {
    start(gather_squares<T, N>, output.grid_of_lines(N), stream, {op, x.shape()}, output,
          launch.in<T>(SpaceToDepth::kX), launch.out<T>(SpaceToDepth::kY));
  });
}

template <>
void enqueue(const NormPool& op, const Launch& launch, cudaStream_t stream) {
  const Tensor& x = launch.inputs[NormPool::kX];
  const Images output(launch.outputs[NormPool::kY].shape());
  with_packs(x, output.channels, [&]<class T, int N>(Packing<T, N>) {
    start(normalize_and_pool<T, N>, output.grid_of_lines(N), stream, op.window, Images(x.shape()), output, {op, launch},
          launch.in<T>(NormPool::kX), launch.out<T>(NormPool::kY), launch.out<std::uint8_t>(NormPool::kWinners),
          launch.out<T>(NormPool::kWinningX));
  });
}

template <>
void enqueue(const NormPoolGrad& op, const Launch& launch, cudaStream_t stream) {
  using Self = NormPoolGrad;
  const Tensor& x = launch.inputs[Self::kX];
  const Images input(x.shape());
  with_packs(x, input.channels, [&]<class T, int N>(Packing<T, N>) {
    start(pooled_input_gradient<T, N>, input.grid_of_lines(N), stream, op.window, input,
          Images(launch.inputs[Self::kDy].shape()), {op, launch}, launch.in<float>(Self::kDgain),
          launch.in<float>(Self::kDbias), launch.in<T>(Self::kDy), launch.in<std::uint8_t>(Self::kWinners),
          launch.in<T>(Self::kX), launch.out<T>(Self::kDx));
  });
}

}  // namespace lockstep::cuda
