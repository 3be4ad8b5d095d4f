// A warp takes a row and reads it several times. Only the first reaches memory; the rest find it in the cache.

#include "backend/cuda/kernels/columns.cuh"
#include "backend/cuda/kernels/peak.cuh"

namespace lockstep::cuda {

using ops::LayerNorm, ops::LayerNormGrad, ops::LayerNormGradInput, ops::LayerNormGradParameters;

namespace {

/// A row's saved statistics.
struct alignas(8) Normalizer {
  __device__ float operator()(float x) const { return (x - mean) * inverse_deviation; }

  float mean;
  float inverse_deviation;
};

template <class T, int N>
KERNEL layer_norm(LayerNorm op, int64_t rows, int64_t width, const float* gains, const float* biases, const T* x, T* y,
                  Normalizer* statistics, float* peak) {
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
  PeakOfThread own;
  for_each_pack([&](int64_t column, const Pack<T, N>& values) {
    const auto gain = load<N>(gains + column);
    const auto bias = load_or_zero<N>(biases, column);
    store<N>(y + row * width + column, [&](int i) { return own.note(normalized(values[i]) * gain[i] + bias[i]); });
  });
  own.publish(peak);
}

/// The addend is the gradient that reaches x along the residual connection.
template <class T, int N>
KERNEL input_gradient(bool centres, int64_t rows, int64_t width, const float* gains, const Normalizer* statistics,
                      const T* dy, const T* x, const T* addend, T* dx, float* peak) {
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

  PeakOfThread own;
  in_batches<kBatch>(
      packs_of_lane<N>(width), [&](int64_t column) { return load_or_zero<N>(addend, first + column); },
      [&](int64_t column, const Pack<T, N>& residual) {
        const auto gain = load<N>(gains + column);
        const auto gradient = load<N>(dy + first + column);
        const auto value = load<N>(x + first + column);
        store<N>(dx + first + column, [&](int i) {
          return own.note((gradient[i] * gain[i] - mean - normalized(value[i]) * slope) * normalized.inverse_deviation +
                          residual[i]);
        });
      });
  own.publish(peak);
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

/// The sums of some rows over a whole block. All threads call it, and all get the totals.
template <int kCount>
__device__ __forceinline__ void sum_across_block(Floats<kCount>& values) {
  __shared__ std::array<Floats<kCount>, kWarps> of_warp;
  unrolled<kCount>([&](int i) {
    const float total = across_warp(values[i]);
    if (lane() == 0) of_warp[warp_in_block()][i] = total;
  });
  __syncthreads();
  values = of_warp[0];
  for (unsigned warp = 1; warp < blockDim.x / kWarp; ++warp)
    unrolled<kCount>([&](int i) { values[i] += of_warp[warp][i]; });
  __syncthreads();  // The next call writes the same array.
}

/// As many as the registers hold.
constexpr int kRowsAtOnce = 3;

/// Unlike the kernels above, a block is as wide as a row, so each thread keeps its columns' sums in registers. It takes
/// kRowsAtOnce rows at a time.
template <class T, int N>
KERNEL all_gradients(LayerNormGrad op, Columns columns, const float* gains, const Normalizer* statistics, const T* dy,
                     const T* x, const T* residual, T* dx, float* partials, float* peak) {
  struct Row {
    Pack<T, N> dy;
    Pack<T, N> x;
    Pack<T, N> residual;
    Normalizer normalized;
  };
  const int64_t column = threadIdx.x * N;
  const bool has_columns = column < columns.width;
  const auto gain = load_or_zero<N>(has_columns ? gains : nullptr, column);
  const float per_column = 1 / static_cast<float>(columns.width);
  Floats<N> dgain{};
  Floats<N> dbias{};
  Floats<N> dx_sums{};
  PeakOfThread own;
  for (int64_t top = blockIdx.x * kRowsAtOnce; top < columns.rows; top += gridDim.x * kRowsAtOnce) {
    const auto is_mine = [&](int row) { return has_columns && top + row < columns.rows; };
    const auto at = [&](int row) { return (top + row) * columns.width + column; };
    std::array<Row, kRowsAtOnce> rows{};
    unrolled<kRowsAtOnce>([&](int row) {
      if (is_mine(row))
        rows[row] = {load<N>(dy + at(row)), load<N>(x + at(row)), load_or_zero<N>(residual, at(row)),
                     statistics[top + row]};
    });

    Floats<2 * kRowsAtOnce> sums{};  // For each row, of the gradient and of its product with the normalized x.
    unrolled<kRowsAtOnce>([&](int row) {
      unrolled<N>([&](int i) {
        const float correlation = rows[row].dy[i] * rows[row].normalized(rows[row].x[i]);
        dgain[i] += correlation;
        dbias[i] += rows[row].dy[i];
        sums[2 * row] += rows[row].dy[i] * gain[i];
        sums[2 * row + 1] += correlation * gain[i];
      });
    });
    sum_across_block<2 * kRowsAtOnce>(sums);

    unrolled<kRowsAtOnce>([&](int row) {
      if (!is_mine(row)) return;
      const Row& in = rows[row];
      const float mean = op.centres ? sums[2 * row] * per_column : 0;
      const float slope = sums[2 * row + 1] * per_column;
      store<N>(dx + at(row), [&](int i) {
        const float value =
            (in.dy[i] * gain[i] - mean - in.normalized(in.x[i]) * slope) * in.normalized.inverse_deviation +
            in.residual[i];
        dx_sums[i] += value;
        return own.note(value);
      });
    });
  }
  own.publish(peak);
  if (!has_columns) return;
  unrolled<N>([&](int i) {
    partials[columns.partials_at(0, column + i) + blockIdx.x] = dgain[i];
    partials[columns.partials_at(1, column + i) + blockIdx.x] = dbias[i];
    if (op.sums_columns) partials[columns.partials_at(2, column + i) + blockIdx.x] = dx_sums[i];
  });
}

}  // namespace

template <>
void enqueue(const LayerNormGrad& op, const Launch& launch, cudaStream_t stream) {
  using Self = LayerNormGrad;
  const Tensor& x = launch.inputs[Self::kX];
  auto* partials = launch.scratch<float>();
  with_element_type(x, [&]<class T>(T) {
    constexpr int kPack = kPackBytes / sizeof(T);
    Columns columns(x.shape(), kPack);
    columns.chunks = norm_gradient_blocks(x.shape());
    const Grid grid{.blocks = columns.chunks, .threads = static_cast<int>(round_up(columns.width / kPack, kWarp))};
    start(all_gradients<T, kPack>, grid, stream, op, columns, launch.in<float>(Self::kGain),
          launch.in<Normalizer>(Self::kStatistics), launch.in<T>(Self::kDy), launch.in<T>(Self::kX),
          launch.in<T>(Self::kResidual), launch.out<T>(Self::kDx), partials, cleared_peak(launch, Self::kPeak, stream));
    finish_column_sums(
        columns, partials,
        {launch.out<float>(Self::kDgain), launch.out<float>(Self::kDbias), launch.out<float>(Self::kSums)}, stream);
  });
}

template <>
void enqueue(const LayerNorm& op, const Launch& launch, cudaStream_t stream) {
  using Self = LayerNorm;
  const Shape& shape = launch.inputs[Self::kX].shape();
  with_packs(launch.inputs[Self::kX], shape.back(), [&]<class T, int N>(Packing<T, N>) {
    start(layer_norm<T, N>, grid_for_warps(shape.rows()), stream, op, shape.rows(), shape.back(),
          launch.in<float>(Self::kGain), launch.in<float>(Self::kBias), launch.in<T>(Self::kX), launch.out<T>(Self::kY),
          launch.out<Normalizer>(Self::kStatistics), cleared_peak(launch, Self::kPeak, stream));
  });
}

template <>
void enqueue(const LayerNormGradInput& op, const Launch& launch, cudaStream_t stream) {
  using Self = LayerNormGradInput;
  const Shape& shape = launch.inputs[Self::kX].shape();
  with_packs(launch.inputs[Self::kX], shape.back(), [&]<class T, int N>(Packing<T, N>) {
    start(input_gradient<T, N>, grid_for_warps(shape.rows()), stream, op.centres, shape.rows(), shape.back(),
          launch.in<float>(Self::kGain), launch.in<Normalizer>(Self::kStatistics), launch.in<T>(Self::kDy),
          launch.in<T>(Self::kX), launch.in<T>(Self::kAddend), launch.out<T>(Self::kDx),
          cleared_peak(launch, Self::kPeak, stream));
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
    finish_column_sums(columns, partials, {launch.out<float>(Self::kDgain), launch.out<float>(Self::kDbias)}, stream);
  });
}

}  // namespace lockstep::cuda
