// Each pass takes two trips through the batch: one for the channels' sums and one to apply them. The first goes from
// the last pixel to the first, so that both trips start on what the kernel before them has left in the cache.

#include "backend/cuda/kernels/columns.cuh"
#include "lockstep/formulas/activation.h"
#include "lockstep/formulas/batch_norm.h"

namespace lockstep::cuda {

using ops::BatchNorm, ops::BatchNormApply, ops::BatchNormGradInput, ops::BatchNormGradSums, ops::BatchNormInference,
    ops::BatchNormMoments;

namespace {

/// How many of a batch's pixels, the rows of its matrix, are not padding.
struct RealPixels {
  RealPixels(const Tensor& x, const std::int32_t* real_samples)
      : samples(real_samples), of_a_sample(x.shape().rows() / x.shape()[0]), all(x.shape().rows()) {}

  __device__ int64_t count() const { return samples != nullptr ? *samples * of_a_sample : all; }

  const std::int32_t* samples;  ///< Null if all samples are real.
  int64_t of_a_sample;
  int64_t all;
};

template <int N, class T>
__device__ void zero_padding(const Columns& columns, int64_t real, int64_t column, T* tensor) {
  const Stride rows = columns.rows_of_thread(real, columns.rows);
  for (int64_t row = rows.first; row < rows.end; row += rows.stride) {
    store_zeros<N>(tensor + row * columns.width + column);
  }
}

/// Sums the differences from the first pixel, and their squares, so that a large mean does not swamp the variance.
template <class T, int N>
KERNEL sum_differences(Columns columns, RealPixels pixels, const T* x, float* partials) {
  const int64_t column = columns.column_of_thread<N>();
  const int64_t real = pixels.count();
  Floats<N> sums{};
  Floats<N> squares{};
  if (column < columns.width) {
    const Pack<T, N> origin = load<N>(x + column);
    in_batches<8>(
        columns.rows_of_thread(0, real),
        [&](int64_t row) { return load<N>(x + (real - 1 - row) * columns.width + column); },
        [&](int64_t /*row*/, const Pack<T, N>& values) {
          unrolled<N>([&](int i) {
            const float difference = values[i] - origin[i];
            sums[i] += difference;
            squares[i] += difference * difference;
          });
        });
  }
  leave_partial_sums<N>(columns, 0, sums, partials);
  leave_partial_sums<N>(columns, 1, squares, partials);
}

template <class T>
KERNEL finish_statistics(Columns columns, RealPixels pixels, float epsilon, const T* x, const float* partials,
                         float* statistics, float* moments) {
  const int64_t channel = warp_in_grid();
  const int64_t channels = columns.width;
  if (channel >= channels) return;
  const double sum = column_total(columns, 0, channel, partials);
  const double sum_of_squares = column_total(columns, 1, channel, partials);
  if (lane() != 0) return;

  const std::int32_t samples = *pixels.samples;
  const auto count = static_cast<double>(pixels.count());
  const formulas::ChannelFinisher finish{channels, samples, count, epsilon, statistics, moments};
  finish(channel, to_float(x[channel]), sum, sum_of_squares);
  if (channel == 0) moments[2 * channels] = static_cast<float>(samples);
}

KERNEL
invert_deviations(int64_t channels, float epsilon, const float* variance, float* inverse_deviation) {
  const int64_t channel = packs_of_thread<1>(channels).first;
  if (channel < channels) inverse_deviation[channel] = 1 / sqrtf(variance[channel] + epsilon);
}

/// f32[C] each.
struct ChannelValues {
  const float* mean;
  const float* inverse_deviation;
  const float* gain;
};

template <class T, int N>
KERNEL normalize(Columns columns, RealPixels pixels, ChannelValues channels, const float* biases, bool relu, const T* x,
                 const T* residual, T* y) {
  const int64_t column = columns.column_of_thread<N>();
  if (column >= columns.width) return;
  const int64_t real = pixels.count();
  const auto mean = load<N>(channels.mean + column);
  const auto bias = load<N>(biases + column);
  Floats<N> scale;
  unrolled<N>([&](int i) { scale[i] = channels.gain[column + i] * channels.inverse_deviation[column + i]; });

  const auto at = [&](int64_t row) { return row * columns.width + column; };
  in_batches<kBatch>(
      columns.rows_of_thread(0, real),
      [&](int64_t row) {
        return std::array{load<N>(x + at(row)), load_or_zero<N>(residual, at(row))};
      },
      [&](int64_t row, const auto& operands) {
        store<N>(y + at(row), [&](int i) {
          const float value = (operands[0][i] - mean[i]) * scale[i] + bias[i] + operands[1][i];
          return relu ? formulas::relu(value) : value;
        });
      });
  zero_padding<N>(columns, real, column, y);
}

/// For a batch norm with a residual. `summand`, `y`, and x with its statistics may be null.
template <class T, int N>
KERNEL gate_and_sum(Columns columns, RealPixels pixels, ChannelValues channels, const T* dy, const T* summand,
                    const T* x, const T* y, T* gated, float* partials) {
  const int64_t column = columns.column_of_thread<N>();
  const int64_t real = pixels.count();
  Floats<N> sums{};
  Floats<N> correlations{};
  if (column < columns.width) {
    const auto mean = load_or_zero<N>(channels.mean, column);
    const auto at = [&](int64_t row) { return (real - 1 - row) * columns.width + column; };
    in_batches<kBatch / 2>(
        columns.rows_of_thread(0, real),
        [&](int64_t row) {
          return std::array{load<N>(dy + at(row)), load_or_zero<N>(x, at(row)), load_or_zero<N>(y, at(row)),
                            load_or_zero<N>(summand, at(row))};
        },
        [&](int64_t row, const auto& operands) {
          const auto gradient = [&](int i) {
            return y == nullptr || operands[2][i] > 0 ? operands[0][i] + operands[3][i] : 0.0F;
          };
          unrolled<N>([&](int i) {
            sums[i] += gradient(i);
            correlations[i] += gradient(i) * (operands[1][i] - mean[i]);
          });
          store<N>(gated + at(row), gradient);
        });
    if (x != nullptr) unrolled<N>([&](int i) { correlations[i] *= channels.inverse_deviation[column + i]; });
    zero_padding<N>(columns, real, column, gated);
  }
  leave_partial_sums<N>(columns, 0, sums, partials);
  if (x != nullptr) leave_partial_sums<N>(columns, 1, correlations, partials);
}

/// For a batch norm without a residual. `biases` is null if there is no ReLU.
template <class T, int N>
KERNEL sum_gated(Columns columns, RealPixels pixels, ChannelValues channels, const float* biases, const T* dy,
                 const T* x, float* partials) {
  const int64_t column = columns.column_of_thread<N>();
  const int64_t real = pixels.count();
  Floats<N> sums{};
  Floats<N> correlations{};
  if (column < columns.width) {
    const auto mean = load<N>(channels.mean + column);
    const auto bias = load_or_zero<N>(biases, column);
    const auto gain = load_or_zero<N>(channels.gain, column);
    Floats<N> scale;
    unrolled<N>([&](int i) { scale[i] = gain[i] * channels.inverse_deviation[column + i]; });
    const auto at = [&](int64_t row) { return (real - 1 - row) * columns.width + column; };
    in_batches<kBatch>(
        columns.rows_of_thread(0, real),
        [&](int64_t row) {
          return std::array{load<N>(dy + at(row)), load<N>(x + at(row))};
        },
        [&](int64_t /*row*/, const auto& operands) {
          unrolled<N>([&](int i) {
            const float centred = operands[1][i] - mean[i];
            const float gradient = biases == nullptr || centred * scale[i] + bias[i] > 0 ? operands[0][i] : 0.0F;
            sums[i] += gradient;
            correlations[i] += gradient * centred;
          });
        });
    unrolled<N>([&](int i) { correlations[i] *= channels.inverse_deviation[column + i]; });
  }
  leave_partial_sums<N>(columns, 0, sums, partials);
  leave_partial_sums<N>(columns, 1, correlations, partials);
}

/// dx = scale * (gated - mean of gated - (x - mean) * slope)
template <class T, int N>
KERNEL input_gradient(Columns columns, RealPixels pixels, ChannelValues channels, const float* dgain,
                      const float* dbias, const float* biases, const T* dy, const T* x, T* dx) {
  const int64_t column = columns.column_of_thread<N>();
  if (column >= columns.width) return;
  const int64_t real = pixels.count();
  const float per_pixel = 1 / fmaxf(static_cast<float>(real), 1);
  const auto mean = load<N>(channels.mean + column);
  const auto bias = load_or_zero<N>(biases, column);
  Floats<N> scale;
  Floats<N> slope;
  Floats<N> mean_of_gated;
  unrolled<N>([&](int i) {
    const float inverse_deviation = channels.inverse_deviation[column + i];
    scale[i] = channels.gain[column + i] * inverse_deviation;
    slope[i] = dgain[column + i] * inverse_deviation * per_pixel;
    mean_of_gated[i] = dbias[column + i] * per_pixel;
  });

  const auto at = [&](int64_t row) { return row * columns.width + column; };
  in_batches<kBatch>(
      columns.rows_of_thread(0, real),
      [&](int64_t row) {
        return std::array{load<N>(dy + at(row)), load<N>(x + at(row))};
      },
      [&](int64_t row, const auto& operands) {
        store<N>(dx + at(row), [&](int i) {
          const float centred = operands[1][i] - mean[i];
          const float gated = biases == nullptr || centred * scale[i] + bias[i] > 0 ? operands[0][i] : 0.0F;
          return scale[i] * (gated - mean_of_gated[i] - centred * slope[i]);
        });
      });
  zero_padding<N>(columns, real, column, dx);
}

template <class Norm>
void start_normalize(const Norm& op, const Launch& launch, const RealPixels& pixels, const float* mean,
                     const float* inverse_deviation, cudaStream_t stream) {
  const Tensor& x = launch.inputs[Norm::kX];
  with_packs(x, x.shape().back(), [&]<class T, int N>(Packing<T, N>) {
    const Columns columns(x.shape(), N, kApplyBlocks);
    start(normalize<T, N>, columns.grid(), stream, columns, pixels,
          {mean, inverse_deviation, launch.in<float>(Norm::kGain)}, launch.in<float>(Norm::kBias), op.relu,
          launch.in<T>(Norm::kX), launch.in<T>(Norm::kResidual), launch.out<T>(Norm::kY));
  });
}

/// `statistics` may be null.
template <class Norm>
void start_moments(const Launch& launch, float epsilon, float* statistics, cudaStream_t stream) {
  const Tensor& x = launch.inputs[Norm::kX];
  const int64_t channels = x.shape().back();
  const RealPixels pixels(x, launch.in<std::int32_t>(Norm::kRealRows));
  auto* partials = launch.scratch<float>();
  with_packs(x, channels, [&]<class T, int N>(Packing<T, N>) {
    const Columns columns(x.shape(), N);
    start(sum_differences<T, N>, columns.grid(), stream, columns, pixels, launch.in<T>(Norm::kX), partials);
    start(finish_statistics<T>, grid_for_warps(channels), stream, columns, pixels, epsilon, launch.in<T>(Norm::kX),
          partials, statistics, launch.out<float>(Norm::kMoments));
  });
}

template <class Norm>
void start_applying(const Norm& op, const Launch& launch, const float* statistics, cudaStream_t stream) {
  const Tensor& x = launch.inputs[Norm::kX];
  const RealPixels pixels(x, launch.in<std::int32_t>(Norm::kRealRows));
  start_normalize(op, launch, pixels, statistics, statistics + x.shape().back(), stream);
}

}  // namespace

template <>
void enqueue(const BatchNorm& op, const Launch& launch, cudaStream_t stream) {
  auto* statistics = launch.out<float>(BatchNorm::kStatistics);
  start_moments<BatchNorm>(launch, op.epsilon, statistics, stream);
  start_applying(op, launch, statistics, stream);
}

template <>
void enqueue(const BatchNormMoments& /*op*/, const Launch& launch, cudaStream_t stream) {
  start_moments<BatchNormMoments>(launch, /*epsilon=*/0, /*statistics=*/nullptr, stream);
}

template <>
void enqueue(const BatchNormApply& op, const Launch& launch, cudaStream_t stream) {
  start_applying(op, launch, launch.in<float>(BatchNormApply::kStatistics), stream);
}

template <>
void enqueue(const BatchNormInference& op, const Launch& launch, cudaStream_t stream) {
  using Self = BatchNormInference;
  const Tensor& x = launch.inputs[Self::kX];
  const int64_t channels = x.shape().back();
  auto* inverse_deviation = launch.scratch<float>();
  start(invert_deviations, {ceil_div(channels, kThreads)}, stream, channels, op.epsilon,
        launch.in<float>(Self::kVariance), inverse_deviation);
  start_normalize(op, launch, RealPixels(x, nullptr), launch.in<float>(Self::kMean), inverse_deviation, stream);
}

template <>
void enqueue(const BatchNormGradSums& op, const Launch& launch, cudaStream_t stream) {
  using Self = BatchNormGradSums;
  const Tensor& dy = launch.inputs[Self::kDy];
  auto* partials = launch.scratch<float>();
  const auto* statistics = launch.in<float>(Self::kStatistics);
  const ChannelValues channels{statistics, statistics != nullptr ? statistics + dy.shape().back() : nullptr,
                               launch.in<float>(Self::kGain)};
  const RealPixels pixels(dy, launch.in<std::int32_t>(Self::kRealRows));
  with_packs(dy, dy.shape().back(), [&]<class T, int N>(Packing<T, N>) {
    const Columns columns(dy.shape(), N);
    if (op.has_residual) {
      start(gate_and_sum<T, N>, columns.grid(), stream, columns, pixels, channels, launch.in<T>(Self::kDy),
            launch.in<T>(Self::kSummand), launch.in<T>(Self::kX), launch.in<T>(Self::kY), launch.out<T>(Self::kGated),
            partials);
    } else {
      start(sum_gated<T, N>, columns.grid(), stream, columns, pixels, channels, launch.in<float>(Self::kBias),
            launch.in<T>(Self::kDy), launch.in<T>(Self::kX), partials);
    }
    finish_column_sums(columns, partials, {launch.out<float>(Self::kDbias), launch.out<float>(Self::kDgain)}, stream);
  });
}

template <>
void enqueue(const BatchNormGradInput& /*op*/, const Launch& launch, cudaStream_t stream) {
  using Self = BatchNormGradInput;
  const Tensor& x = launch.inputs[Self::kX];
  const auto* statistics = launch.in<float>(Self::kStatistics);
  const ChannelValues channels{statistics, statistics + x.shape().back(), launch.in<float>(Self::kGain)};
  with_packs(x, x.shape().back(), [&]<class T, int N>(Packing<T, N>) {
    const Columns columns(x.shape(), N, kApplyBlocks);
    start(input_gradient<T, N>, columns.grid(), stream, columns, {x, launch.in<std::int32_t>(Self::kRealRows)},
          channels, launch.in<float>(Self::kDgain), launch.in<float>(Self::kDbias), launch.in<float>(Self::kBias),
          launch.in<T>(Self::kDy), launch.in<T>(Self::kX), launch.out<T>(Self::kDx));
  });
}

}  // namespace lockstep::cuda
