// Compiled without floating-point contraction and with exact division, so that every card gives the same bits.

#include "backend/cuda/kernels/columns.cuh"
#include "lockstep/formulas/optimizer.h"
#include "lockstep/ops/update.h"

namespace lockstep::cuda {

using formulas::AdafactorStep, ops::Adafactor, ops::PrepareUpdate;

namespace {

/// A parameter as a matrix, with all that its update reads and writes.
struct Factored {
  __device__ bool is_skipped() const { return control[PrepareUpdate::kTaken] == 0; }
  __device__ float gradient(int64_t row, int64_t column) const {
    return gradients[row * columns + column] * control[PrepareUpdate::kGradientFactor];
  }
  __device__ AdafactorStep step() const {
    return AdafactorStep(formulas::step_number<PrepareUpdate>(counters, earlier_updates));
  }

  int64_t rows;
  int64_t columns;
  const float* control;
  const int64_t* counters;
  const int64_t* earlier_updates;
  const float* gradients;
  float* weights;
  float* row_moments;
  float* column_moments;
  double* row_sums;  ///< Each row's squared weights, then each row's squared direction.
};

KERNEL sum_column_squares(Columns columns, Factored matrix, float* partials) {
  const int64_t column = columns.column_of_thread<1>();
  const Stride rows = columns.rows_of_thread(0, column < columns.width ? columns.rows : 0);
  Floats<1> squares{};
  in_batches<kBatch>(
      rows, [&](int64_t row) { return matrix.gradient(row, column); },
      [&](int64_t /*row*/, float gradient) { squares[0] += gradient * gradient; });
  leave_partial_sums<1>(columns, 0, squares, partials);
}

/// A warp for each column.
KERNEL move_column_moments(Columns columns, Factored matrix, const float* partials) {
  const int64_t column = warp_in_grid();
  if (column >= matrix.columns || matrix.is_skipped()) return;
  const double squares = column_total(columns, 0, column, partials);
  if (lane() == 0) matrix.step().move(matrix.column_moments[column], squares, matrix.rows);
}

/// A warp for each row.
KERNEL move_row_moments(Factored matrix) {
  const int64_t row = warp_in_grid();
  if (row >= matrix.rows || matrix.is_skipped()) return;
  double gradients = 0;
  double weights = 0;
  double directions = 0;
  for (int64_t column = lane(); column < matrix.columns; column += kWarp) {
    const float square = matrix.gradient(row, column) * matrix.gradient(row, column);
    const float weight = matrix.weights[row * matrix.columns + column];
    gradients += square;
    weights += weight * weight;
    directions += square / matrix.column_moments[column];
  }
  gradients = across_warp(gradients);
  weights = across_warp(weights);
  directions = across_warp(directions);
  if (lane() != 0) return;
  matrix.step().move(matrix.row_moments[row], gradients, matrix.columns);
  matrix.row_sums[row] = weights;
  matrix.row_sums[matrix.rows + row] = directions / matrix.row_moments[row];
}

KERNEL choose_scales(Factored matrix, const float* learning_rate, float weight_decay, AdafactorStep::Scales* scales) {
  if (matrix.is_skipped()) return;
  AdafactorStep::Totals totals;
  for (int64_t row = threadIdx.x; row < matrix.rows; row += kThreads) {
    totals.row_moments += matrix.row_moments[row];
    totals.weights += matrix.row_sums[row];
    totals.directions += matrix.row_sums[matrix.rows + row];
  }
  totals.row_moments = across_block(totals.row_moments);
  totals.weights = across_block(totals.weights);
  totals.directions = across_block(totals.directions);
  if (threadIdx.x == 0)
    *scales = AdafactorStep::scales(totals, matrix.rows, matrix.columns, *learning_rate, weight_decay);
}

KERNEL move_weights(Factored matrix, const AdafactorStep::Scales* scales, BFloat16* working) {
  if (matrix.is_skipped()) return;
  const Stride share = packs_of_thread<1>(matrix.rows * matrix.columns);
  for (int64_t at = share.first; at < share.end; at += share.stride) {
    const int64_t row = at / matrix.columns;
    const int64_t column = at % matrix.columns;
    const float direction = matrix.gradient(row, column) / sqrtf(matrix.column_moments[column]);
    const float weight = matrix.weights[at] * scales->shrink - direction * scales->of_row(matrix.row_moments[row]);
    matrix.weights[at] = weight;
    if (working != nullptr) working[at] = to_bfloat16(weight);
  }
}

}  // namespace

template <>
void enqueue(const Adafactor& op, const Launch& launch, cudaStream_t stream) {
  using Self = Adafactor;
  const Shape shape{launch.inputs[Self::kRowMoments].elements(), launch.inputs[Self::kColumnMoments].elements()};
  const AdafactorLayout layout(shape);
  auto* scales = launch.scratch<AdafactorStep::Scales>();
  auto* partials = reinterpret_cast<float*>(launch.workspace + layout.partials_offset);
  const Factored matrix{shape[0],
                        shape[1],
                        launch.in<float>(Self::kControl),
                        launch.in<int64_t>(Self::kCounters),
                        launch.in<int64_t>(Self::kStart),
                        launch.in<float>(Self::kGradient),
                        launch.out<float>(Self::kNewWeight),
                        launch.out<float>(Self::kNewRowMoments),
                        launch.out<float>(Self::kNewColumnMoments),
                        reinterpret_cast<double*>(launch.workspace + AdafactorLayout::kRowSumsOffset)};
  const Columns columns(shape, 1);
  start(sum_column_squares, columns.grid(), stream, columns, matrix, partials);
  start(move_column_moments, grid_for_warps(shape[1]), stream, columns, matrix, partials);
  start(move_row_moments, grid_for_warps(shape[0]), stream, matrix);
  start(choose_scales, {}, stream, matrix, launch.in<float>(Self::kLearningRate), op.weight_decay, scales);
  start(move_weights, grid_for_packs(shape.elements()), stream, matrix, scales,
        launch.out<BFloat16>(Self::kNewWorking));
}

}  // namespace lockstep::cuda
