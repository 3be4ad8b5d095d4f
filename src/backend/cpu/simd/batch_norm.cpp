#include "lockstep/formulas/batch_norm.h"

#include "backend/cpu/simd/loops.h"
#include "lockstep/formulas/activation.h"

namespace lockstep::cpu {

using ops::BatchNorm, ops::BatchNormApply, ops::BatchNormGradInput, ops::BatchNormGradSums, ops::BatchNormInference,
    ops::BatchNormMoments;

namespace {

/// A batch seen as a matrix of pixels by channels, of which the first `real` rows are not padding.
struct Pixels {
  /// Without a count of the real samples, all samples are real.
  Pixels(const Tensor& x, const std::int32_t* real_samples)
      : channels(x.shape().back()),
        all(x.shape().rows()),
        real(real_samples != nullptr ? all / x.shape()[0] * *real_samples : all) {}

  template <class T>
  void zero_padding(T* tensor) const {
    parallel_zero(tensor + real * channels, (all - real) * channels);
  }

  int64_t channels;
  int64_t all;
  int64_t real;
};

/// One of the workspace's two spare lines of per-channel factors.
float* spare_line(const Launch& launch, const Shape& shape, int line) {
  const ColumnChunks chunks(shape);
  return launch.scratch<float>() + chunks.spare_offset + line * chunks.stride;
}

/// The gradient where the forward pass's ReLU let the value through, and 0 elsewhere.
KERNEL_FN Vec gate(Vec gradient, Vec centred, Vec scale, Vec bias) {
  return centred * scale + bias > 0.0F ? gradient : Vec{};
}

/// y = relu((x - mean) * scale + bias + residual)
template <class T, class Norm>
void normalize(const Norm& op, const Launch& launch, const Pixels& pixels, const float* mean, const float* scale) {
  const T* x = launch.in<T>(Norm::kX);
  const T* residual = launch.in<T>(Norm::kResidual);
  const auto* bias = launch.in<float>(Norm::kBias);
  T* y = launch.out<T>(Norm::kY);
  parallel_rows(pixels.real, pixels.channels, [=, relu = op.relu, channels = pixels.channels](int64_t row) {
    const int64_t at = row * channels;
    for_each_pack(0, channels, [&](auto pack) {
      Vec value = (pack.load(x + at) - pack.load(mean)) * pack.load(scale) + pack.load(bias);
      if (residual != nullptr) value += pack.load(residual + at);
      pack.store(y + at, relu ? formulas::relu(value) : value);
    });
  });
  pixels.zero_padding(y);
}

/// `statistics` may be null.
template <class Norm>
void find_moments(const Launch& launch, float epsilon, float* statistics) {
  const Tensor& input = launch.inputs[Norm::kX];
  const auto* samples = launch.in<std::int32_t>(Norm::kRealRows);
  const Pixels pixels(input, samples);
  const int64_t channels = pixels.channels;
  auto* moments = launch.out<float>(Norm::kMoments);
  const formulas::ChannelFinisher finish{channels, *samples,   static_cast<double>(pixels.real),
                                         epsilon,  statistics, moments};

  with_element_type(input, [&]<class T>(T) {
    const T* x = launch.in<T>(Norm::kX);
    sum_columns(
        input.shape(), pixels.real, launch.workspace,
        [=](auto pack, int64_t row) {
          const Vec difference = pack.load(x + row * channels) - pack.load(x);
          return TwoVecs{difference, difference * difference};
        },
        [=](int64_t channel, double sum, double sum_of_squares) {
          finish(channel, to_float(x[channel]), sum, sum_of_squares);
        });
  });
  moments[2 * channels] = static_cast<float>(*samples);
}

template <class Norm>
void apply_statistics(const Norm& op, const Launch& launch, const float* statistics) {
  const Tensor& input = launch.inputs[Norm::kX];
  const Pixels pixels(input, launch.in<std::int32_t>(Norm::kRealRows));
  const auto* gain = launch.in<float>(Norm::kGain);
  float* scale = spare_line(launch, input.shape(), 0);
  for_each_pack(0, pixels.channels,
                [&](auto pack) { pack.store(scale, pack.load(gain) * pack.load(statistics + pixels.channels)); });
  with_element_type(input, [&]<class T>(T) { normalize<T>(op, launch, pixels, statistics, scale); });
}

}  // namespace

template <>
void run<kIsa>(const BatchNorm& op, const Launch& launch) {
  auto* statistics = launch.out<float>(BatchNorm::kStatistics);
  find_moments<BatchNorm>(launch, op.epsilon, statistics);
  apply_statistics(op, launch, statistics);
}

template <>
void run<kIsa>(const BatchNormMoments& /*op*/, const Launch& launch) {
  find_moments<BatchNormMoments>(launch, /*epsilon=*/0, /*statistics=*/nullptr);
}

template <>
void run<kIsa>(const BatchNormApply& op, const Launch& launch) {
  apply_statistics(op, launch, launch.in<float>(BatchNormApply::kStatistics));
}

template <>
void run<kIsa>(const BatchNormInference& op, const Launch& launch) {
  const Tensor& input = launch.inputs[BatchNormInference::kX];
  const Pixels pixels(input, nullptr);
  const auto* gain = launch.in<float>(BatchNormInference::kGain);
  const auto* variance = launch.in<float>(BatchNormInference::kVariance);
  float* scale = spare_line(launch, input.shape(), 0);
  for_each_pack(0, pixels.channels,
                [&](auto pack) { pack.store(scale, pack.load(gain) / Math::sqrt(pack.load(variance) + op.epsilon)); });
  with_element_type(
      input, [&]<class T>(T) { normalize<T>(op, launch, pixels, launch.in<float>(BatchNormInference::kMean), scale); });
}

template <>
void run<kIsa>(const BatchNormGradSums& /*op*/, const Launch& launch) {
  using Self = BatchNormGradSums;
  const Tensor& input = launch.inputs[Self::kDy];
  const Pixels pixels(input, launch.in<std::int32_t>(Self::kRealRows));
  const int64_t channels = pixels.channels;
  const auto* mean = launch.in<float>(Self::kStatistics);
  const float* inverse_deviation = mean != nullptr ? mean + channels : nullptr;
  auto* dgain = launch.out<float>(Self::kDgain);
  auto* dbias = launch.out<float>(Self::kDbias);
  const auto* gain = launch.in<float>(Self::kGain);
  const auto* bias = launch.in<float>(Self::kBias);

  with_element_type(input, [&]<class T>(T) {
    const T* dy = launch.in<T>(Self::kDy);
    const T* x = launch.in<T>(Self::kX);
    const T* y = launch.in<T>(Self::kY);
    const T* summand = launch.in<T>(Self::kSummand);
    T* gated = launch.out<T>(Self::kGated);
    sum_columns(
        input.shape(), pixels.real, launch.workspace,
        [=](auto pack, int64_t row) {
          const int64_t at = row * channels;
          Vec gradient = pack.load(dy + at);
          const Vec centred = x != nullptr ? pack.load(x + at) - pack.load(mean) : Vec{};
          if (summand != nullptr) gradient += pack.load(summand + at);
          if (y != nullptr) gradient = pack.load(y + at) > 0.0F ? gradient : Vec{};
          if (bias != nullptr)
            gradient = gate(gradient, centred, pack.load(gain) * pack.load(inverse_deviation), pack.load(bias));
          if (gated != nullptr) pack.store(gated + at, gradient);
          return TwoVecs{gradient, gradient * centred};
        },
        [=](int64_t channel, double sum, double correlation) {
          dbias[channel] = static_cast<float>(sum);
          if (dgain != nullptr) dgain[channel] = static_cast<float>(correlation * inverse_deviation[channel]);
        });
    if (gated != nullptr) pixels.zero_padding(gated);
  });
}

template <>
void run<kIsa>(const BatchNormGradInput& /*op*/, const Launch& launch) {
  using Self = BatchNormGradInput;
  const Tensor& input = launch.inputs[Self::kX];
  const Pixels pixels(input, launch.in<std::int32_t>(Self::kRealRows));
  const int64_t channels = pixels.channels;
  const auto* mean = launch.in<float>(Self::kStatistics);
  const float* inverse_deviation = mean + channels;
  const auto* dbias = launch.in<float>(Self::kDbias);
  const float per_pixel = 1 / static_cast<float>(max<int64_t>(pixels.real, 1));

  // dx = scale * (gated - mean of gated - (x - mean) * slope)
  float* scale = spare_line(launch, input.shape(), 0);
  float* slope = spare_line(launch, input.shape(), 1);
  for_each_pack(0, channels, [&](auto pack) {
    pack.store(scale, pack.load(launch.in<float>(Self::kGain)) * pack.load(inverse_deviation));
    pack.store(slope, pack.load(launch.in<float>(Self::kDgain)) * pack.load(inverse_deviation) * per_pixel);
  });

  with_element_type(input, [&]<class T>(T) {
    const T* dy = launch.in<T>(Self::kDy);
    const auto* bias = launch.in<float>(Self::kBias);
    const T* x = launch.in<T>(Self::kX);
    T* dx = launch.out<T>(Self::kDx);
    parallel_rows(pixels.real, channels, [=](int64_t row) {
      const int64_t at = row * channels;
      for_each_pack(0, channels, [&](auto pack) {
        const Vec centred = pack.load(x + at) - pack.load(mean);
        Vec gated = pack.load(dy + at);
        if (bias != nullptr) gated = gate(gated, centred, pack.load(scale), pack.load(bias));
        const Vec explained = pack.load(dbias) * per_pixel + centred * pack.load(slope);
        pack.store(dx + at, pack.load(scale) * (gated - explained));
      });
    });
    pixels.zero_padding(dx);
  });
}

}  // namespace lockstep::cpu
