#include "backend/cpu/simd/loops.h"

namespace lockstep::cpu {

using ops::LayerNorm, ops::LayerNormGradInput, ops::LayerNormGradParameters;

namespace {

/// A row of x with its saved statistics.
template <class T>
struct NormalizedRow {
  NormalizedRow(const T* x, const float* statistics, int64_t row, int64_t width)
      : values(x + row * width), mean(statistics[2 * row]), inverse_deviation(statistics[2 * row + 1]) {}

  template <class Pack>
  KERNEL_FN Vec operator()(Pack pack) const {
    return (pack.load(values) - mean) * inverse_deviation;
  }

  const T* values;
  float mean;
  float inverse_deviation;
};

}  // namespace

template <>
void run<kIsa>(const LayerNorm& op, const Launch& launch) {
  const Tensor& input = launch.inputs[LayerNorm::kX];
  const int64_t width = input.shape().back();
  const float per_column = 1 / static_cast<float>(width);
  const auto* gain = launch.in<float>(LayerNorm::kGain);
  const auto* bias = launch.in<float>(LayerNorm::kBias);
  auto* statistics = launch.out<float>(LayerNorm::kStatistics);

  with_element_type(input, [&]<class T>(T) {
    const T* x = launch.in<T>(LayerNorm::kX);
    T* y = launch.out<T>(LayerNorm::kY);
    parallel_rows(input.shape().rows(), width, [=](int64_t row) {
      const int64_t at = row * width;
      const float mean = op.centres ? per_column * sum_packs(width, [&](auto pack) { return pack.load(x + at); }) : 0;
      const float scatter = sum_packs(width, [&](auto pack) {
        const Vec centred = pack.load(x + at) - mean;
        return centred * centred;
      });
      statistics[2 * row] = mean;
      statistics[2 * row + 1] = 1 / __builtin_sqrtf(scatter * per_column + op.epsilon);
      const NormalizedRow normalized(x, statistics, row, width);
      for_each_pack(0, width, [&](auto pack) {
        pack.store(y + at, normalized(pack) * pack.load(gain) + (bias != nullptr ? pack.load(bias) : Vec{}));
      });
    });
  });
}

template <>
void run<kIsa>(const LayerNormGradInput& op, const Launch& launch) {
  using Self = LayerNormGradInput;
  const Tensor& input = launch.inputs[Self::kX];
  const int64_t width = input.shape().back();
  const float per_column = 1 / static_cast<float>(width);
  const auto* gain = launch.in<float>(Self::kGain);
  const auto* statistics = launch.in<float>(Self::kStatistics);

  with_element_type(input, [&]<class T>(T) {
    const T* dy = launch.in<T>(Self::kDy);
    const T* x = launch.in<T>(Self::kX);
    const T* addend = launch.in<T>(Self::kAddend);
    T* dx = launch.out<T>(Self::kDx);
    parallel_rows(input.shape().rows(), width, [=](int64_t row) {
      const int64_t at = row * width;
      const NormalizedRow normalized(x, statistics, row, width);
      const auto gradient = [&](auto pack) { return pack.load(dy + at) * pack.load(gain); };
      const float mean = op.centres ? per_column * sum_packs(width, gradient) : 0;
      const float slope = per_column * sum_packs(width, [&](auto pack) { return gradient(pack) * normalized(pack); });
      for_each_pack(0, width, [&](auto pack) {
        const Vec value = (gradient(pack) - mean - normalized(pack) * slope) * normalized.inverse_deviation;
        pack.store(dx + at, addend != nullptr ? value + pack.load(addend + at) : value);
      });
    });
  });
}

template <>
void run<kIsa>(const LayerNormGradParameters& /*op*/, const Launch& launch) {
  using Self = LayerNormGradParameters;
  const Tensor& input = launch.inputs[Self::kX];
  const int64_t width = input.shape().back();
  const auto* statistics = launch.in<float>(Self::kStatistics);
  auto* dgain = launch.out<float>(Self::kDgain);
  auto* dbias = launch.out<float>(Self::kDbias);

  with_element_type(input, [&]<class T>(T) {
    const T* dy = launch.in<T>(Self::kDy);
    const T* x = launch.in<T>(Self::kX);
    sum_columns(
        input.shape(), input.shape().rows(), launch.workspace,
        [=](auto pack, int64_t row) {
          const Vec gradient = pack.load(dy + row * width);
          return TwoVecs{gradient, gradient * NormalizedRow(x, statistics, row, width)(pack)};
        },
        [=](int64_t column, double sum, double correlation) {
          dbias[column] = static_cast<float>(sum);
          dgain[column] = static_cast<float>(correlation);
        });
  });
}

}  // namespace lockstep::cpu
