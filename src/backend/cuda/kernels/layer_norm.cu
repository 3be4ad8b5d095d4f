// A warp takes a row and reads it several times. Only the first reaches memory; the rest find it in the cache.

#include "backend/cuda/kernels/columns.cuh"

namespace lockstep::cuda {

using ops::LayerNorm, ops::LayerNormGradInput, ops::LayerNormGradParameters;

namespace {

/// A row's saved statistics.
struct alignas(8) Normalizer {
  __device__ float operator()(float x) const { return (x - mean) * inverse_deviation; }

  float mean;
  float inverse_deviation;
};

template <class T, int N>
KERNEL layer_norm(LayerNorm op, int64_t rows, int64_t width, const float* gains, const float* biases, const T* x, T* y,
                  Normalizer* statistics) {
  const int64_t row = warp_in_grid();
  if (row >= rows) return;
  const auto for_each_pack = [&](const auto& use) {
    in_batches<kBatch>(
        packs_of_lane<N>(width), [&](int64_t column) { return load<N>(x + row * width + column); }, use);
  };
  const auto mean_of = [&](const auto& term) {
    float sum = 0;
    for_each_pack([&](int64_t, const Pack<T, N>& values) { unrolled<N>([&](int i) { sum += term(values[i]); }); });
    return across_warp(sum) / static_cast<float>(width);
  };

  const float mean = op.centres ? mean_of([](float value) { return value; }) : 0;
  const float variance = mean_of([&](float value) { return (value - mean) * (value - mean); });
  const Normalizer normalized{mean, 1 / sqrtf(variance + op.epsilon)};
  if (lane() == 0) statistics[row] = normalized;
  for_each_pack([&](int64_t column, const Pack<T, N>& values) {
    const auto gain = load<N>(gains + column);
    const auto bias = load_or_zero<N>(biases, column);
    store<N>(y + row * width + column, [&](int i) { return normalized(values[i]) * gain[i] + bias[i]; });
  });
}

/// The addend is the gradient that reaches x along the residual connection.
template <class T, int N>
KERNEL input_gradient(bool centres, int64_t rows, int64_t width, const float* gains, const Normalizer* statistics,
                      const T* dy, const T* x, const T* addend, T* dx) {
  const int64_t row = warp_in_grid();
  if (row >= rows) return;
  const int64_t first = row * width;
  const Normalizer normalized = statistics[row];

  float sum = 0;
  float correlation = 0;
  in_batches<kBatch>(
      packs_of_lane<N>(width),
      [&](int64_t column) {
        return std::array{load<N>(dy + first + column), load<N>(x + first + column)};
      },
      [&](int64_t column, const auto& operands) {
        const auto gain = load<N>(gains + column);
        unrolled<N>([&](int i) {
          sum += operands[0][i] * gain[i];
          correlation += operands[0][i] * gain[i] * normalized(operands[1][i]);
        });
      });
  const float mean = centres ? across_warp(sum) / static_cast<float>(width) : 0;
  const float slope = across_warp(correlation) / static_cast<float>(width);

  in_batches<kBatch>(
      packs_of_lane<N>(width), [&](int64_t column) { return load_or_zero<N>(addend, first + column); },
      [&](int64_t column, const Pack<T, N>& residual) {
        const auto gain = load<N>(gains + column);
        const auto gradient = load<N>(dy + first + column);
        const auto value = load<N>(x + first + column);
        store<N>(dx + first + column, [&](int i) {
          return (gradient[i] * gain[i] - mean - normalized(value[i]) * slope) * normalized.inverse_deviation +
                 residual[i];
        });
      });
}

template <class T, int N>
KERNEL parameter_gradients(Columns columns, const Normalizer* statistics, const T* dy, const T* x, float* partials) {
  struct Operands {
    Pack<T, N> dy;
    Pack<T, N> x;
    Normalizer normalized;
  };
  const int64_t column = columns.column_of_thread<N>();
  Floats<N> dgain{};
  Floats<N> dbias{};
  if (column < columns.width) {
    in_batches<kBatch>(
        columns.rows_of_thread(0, columns.rows),
        [&](int64_t row) {
          const int64_t at = row * columns.width + column;
          return Operands{load<N>(dy + at), load<N>(x + at), statistics[row]};
        },
        [&](int64_t /*row*/, const Operands& operands) {
          unrolled<N>([&](int i) {
            dgain[i] += operands.dy[i] * operands.normalized(operands.x[i]);
            dbias[i] += operands.dy[i];
          });
        });
  }
  leave_partial_sums<N>(columns, 0, dgain, partials);
  leave_partial_sums<N>(columns, 1, dbias, partials);
}

}  // namespace

template <>
void enqueue(const LayerNorm& op, const Launch& launch, cudaStream_t stream) {
  using Self = LayerNorm;
  const Shape& shape = launch.inputs[Self::kX].shape();
  with_packs(launch.inputs[Self::kX], shape.back(), [&]<class T, int N>(Packing<T, N>) {
    start(layer_norm<T, N>, grid_for_warps(shape.rows()), stream, op, shape.rows(), shape.back(),
          launch.in<float>(Self::kGain), launch.in<float>(Self::kBias), launch.in<T>(Self::kX), launch.out<T>(Self::kY),
          launch.out<Normalizer>(Self::kStatistics));
  });
}

template <>
void enqueue(const LayerNormGradInput& op, const Launch& launch, cudaStream_t stream) {
  using Self = LayerNormGradInput;
  const Shape& shape = launch.inputs[Self::kX].shape();
  with_packs(launch.inputs[Self::kX], shape.back(), [&]<class T, int N>(Packing<T, N>) {
    start(input_gradient<T, N>, grid_for_warps(shape.rows()), stream, op.centres, shape.rows(), shape.back(),
          launch.in<float>(Self::kGain), launch.in<Normalizer>(Self::kStatistics), launch.in<T>(Self::kDy),
          launch.in<T>(Self::kX), launch.in<T>(Self::kAddend), launch.out<T>(Self::kDx));
  });
}

template <>
void enqueue(const LayerNormGradParameters& /*op*/, const Launch& launch, cudaStream_t stream) {
  using Self = LayerNormGradParameters;
  const Tensor& x = launch.inputs[Self::kX];
  auto* partials = launch.scratch<float>();
  with_packs(x, x.shape().back(), [&]<class T, int N>(Packing<T, N>) {
    const Columns columns(x.shape(), N);
    start(parameter_gradients<T, N>, columns.grid(), stream, columns, launch.in<Normalizer>(Self::kStatistics),
          launch.in<T>(Self::kDy), launch.in<T>(Self::kX), partials);
    finish_column_sums(columns, partials, launch.out<float>(Self::kDgain), launch.out<float>(Self::kDbias), stream);
  });
}

}  // namespace lockstep::cuda
