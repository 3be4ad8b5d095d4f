// A block takes a row, and reads it once in each pass. Where one kernel makes both passes, the second finds the row in
// the cache.

#include <cfloat>

#include "backend/cuda/kernels/threads.cuh"

namespace lockstep::cuda {

using ops::CrossEntropy, ops::CrossEntropyGrad, ops::CrossEntropyWithGrad, ops::SumRows;

namespace {

struct Classes {
  int64_t width;
  int64_t real;  ///< The columns that are not padding.
  float smoothing;
};

Grid grid_of_rows(const Shape& logits, int pack) {
  const int64_t threads = round_up(ceil_div(logits.back(), pack * kBatch), kWarp);
  return {.blocks = logits.rows(), .threads = static_cast<int>(std::min<int64_t>(threads, kThreads))};
}

template <int N>
__device__ Stride packs_of_block(int64_t width) {
  return {int64_t{threadIdx.x} * N, width, int64_t{blockDim.x} * N};
}

/// What one thread has seen of its row.
struct RowScan {
  /// Takes in the first `count` of N logits. The label is `label` columns after the first.
  template <class T, int N>
  __device__ __forceinline__ void add(const Pack<T, N>& logits, int count, int label, float label_logit) {
    float new_peak = peak;
    unrolled<N>([&](int i) { new_peak = i < count ? fmaxf(new_peak, logits[i]) : new_peak; });
    exponentials *= __expf(peak - new_peak);
    peak = new_peak;
    unrolled<N>([&](int i) {
      if (i >= count) return;
      exponentials += __expf(logits[i] - peak);
      margins += logits[i] - label_logit;
      tied |= i < label && logits[i] == label_logit;
    });
  }

  float peak = -FLT_MAX;
  float exponentials = 0;  ///< The sum of exp(logit - peak).
  float margins = 0;       ///< The sum of logit - the label's logit.
  bool tied = false;       ///< A class before the label has the same logit.
};

struct RowScores {
  float* log_sum_exp;
  float* loss;
  float* correct;
};

/// Writes the block's row's scores, and gives all threads its log-sum-exp.
template <class T, int N>
__device__ __forceinline__ float score_row(Classes classes, const T* all_logits, const std::int32_t* labels,
                                           RowScores scores) {
  const int64_t row = blockIdx.x;
  const std::int32_t label = labels[row];
  if (label < 0) {
    if (threadIdx.x == 0) scores.log_sum_exp[row] = scores.loss[row] = scores.correct[row] = 0;
    return 0;
  }
  const T* logits = all_logits + row * classes.width;
  const float label_logit = to_float(logits[label]);
  RowScan scan;
  in_batches<kBatch>(
      packs_of_block<N>(classes.real), [&](int64_t column) { return load<N>(logits + column); },
      [&](int64_t column, const Pack<T, N>& values) {
        const auto to_label = static_cast<int>(label - column);
        // Two copies: all packs but the last are whole, and theirs needs no test for padding.
        if (column + N <= classes.real) {
          scan.add(values, N, to_label, label_logit);
        } else {
          scan.add(values, static_cast<int>(classes.real - column), to_label, label_logit);
        }
      });

  const float peak = across_block(scan.peak, Larger{});
  const float log_sum = logf(across_block(scan.exponentials * __expf(scan.peak - peak)));
  const int ties = across_block(scan.tied ? 1 : 0);
  const float margins = classes.smoothing > 0 ? across_block(scan.margins) : 0;
  if (threadIdx.x == 0) {
    scores.log_sum_exp[row] = peak + log_sum;
    scores.loss[row] = log_sum + (peak - label_logit) - classes.smoothing * margins / static_cast<float>(classes.real);
    scores.correct[row] = label_logit == peak && ties == 0 ? 1 : 0;
  }
  return peak + log_sum;
}

/// One block adds up term(row) over all rows, in f64, and writes the sum.
template <class Term>
__device__ __forceinline__ void sum_in_block(int64_t rows, const Term& term, float* sum) {
  double total = 0;
  in_batches<16>(packs_of_block<1>(rows), term, [&](int64_t /*row*/, float value) { total += value; });
  total = across_block(total);
  if (threadIdx.x == 0) *sum = static_cast<float>(total);
}

/// Block 0 counts the correct rows, and block 1 the rows that are not padding.
KERNEL count_rows(int64_t rows, const std::int32_t* labels, const float* row_correct, float* correct, float* count) {
  const bool counts_real = blockIdx.x == 1;
  sum_in_block(
      rows, [&](int64_t row) { return counts_real ? static_cast<float>(labels[row] >= 0) : row_correct[row]; },
      counts_real ? count : correct);
}

KERNEL sum_rows(int64_t rows, const float* x, const float* weights, float* sum) {
  sum_in_block(
      rows, [&](int64_t row) { return weights != nullptr ? weights[row] * x[row] : x[row]; }, sum);
}

template <class T, int N>
__device__ __forceinline__ void write_gradient_of_row(Classes classes, const float* dloss, const T* logits,
                                                      const std::int32_t* labels, float normalizer, T* dlogits) {
  const int64_t first = blockIdx.x * classes.width;
  const std::int32_t label = labels[blockIdx.x];
  const int64_t real = label < 0 ? 0 : classes.real;
  const float scale = dloss[blockIdx.x];
  const float share_of_each = classes.smoothing / static_cast<float>(classes.real);
  in_batches<kBatch>(
      packs_of_block<N>(classes.width), [&](int64_t column) { return load<N>(logits + first + column); },
      [&](int64_t column, const Pack<T, N>& values) {
        const auto to_label = static_cast<int>(label - column);
        const auto to_padding = static_cast<int>(real - column);
        store<N>(dlogits + first + column, [&](int i) {
          const float excess = __expf(values[i] - normalizer) - share_of_each;
          return i < to_padding ? (i == to_label ? excess - (1 - classes.smoothing) : excess) * scale : 0.0F;
        });
      });
}

template <class T, int N>
KERNEL logit_gradients(Classes classes, const float* dloss, const T* logits, const std::int32_t* labels,
                       const float* log_sum_exp, T* dlogits) {
  write_gradient_of_row<T, N>(classes, dloss, logits, labels, log_sum_exp[blockIdx.x], dlogits);
}

/// `dloss` and `dlogits` are null if the gradient is not wanted.
template <class T, int N>
KERNEL score_rows(Classes classes, const T* logits, const std::int32_t* labels, RowScores scores, const float* dloss,
                  T* dlogits) {
  const float normalizer = score_row<T, N>(classes, logits, labels, scores);
  if (dlogits != nullptr) write_gradient_of_row<T, N>(classes, dloss, logits, labels, normalizer, dlogits);
}

/// For CrossEntropy, and for CrossEntropyWithGrad, whose first slots are the same.
void start_scoring(const CrossEntropy& op, const Launch& launch, const float* dloss, void* dlogits,
                   cudaStream_t stream) {
  using Self = CrossEntropy;
  const Shape& shape = launch.inputs[Self::kLogits].shape();
  const auto* labels = launch.in<std::int32_t>(Self::kLabels) + op.first_label;
  const RowScores scores{launch.out<float>(Self::kLogSumExp), launch.out<float>(Self::kLoss), launch.scratch<float>()};
  with_packs(launch.inputs[Self::kLogits], shape.back(), [&]<class T, int N>(Packing<T, N>) {
    start(score_rows<T, N>, grid_of_rows(shape, N), stream, {shape.back(), op.classes, op.smoothing},
          launch.in<T>(Self::kLogits), labels, scores, dloss, static_cast<T*>(dlogits));
  });
  start(count_rows, {2}, stream, shape.rows(), labels, scores.correct, launch.out<float>(Self::kCorrect),
        launch.out<float>(Self::kCount));
}

}  // namespace

template <>
void enqueue(const CrossEntropy& op, const Launch& launch, cudaStream_t stream) {
  start_scoring(op, launch, /*dloss=*/nullptr, /*dlogits=*/nullptr, stream);
}

template <>
void enqueue(const CrossEntropyWithGrad& op, const Launch& launch, cudaStream_t stream) {
  using Self = CrossEntropyWithGrad;
  start_scoring(op.loss, launch, launch.in<float>(Self::kDloss), launch.outputs[Self::kDlogits].data, stream);
}

template <>
void enqueue(const CrossEntropyGrad& op, const Launch& launch, cudaStream_t stream) {
  using Self = CrossEntropyGrad;
  const Shape& shape = launch.inputs[Self::kLogits].shape();
  with_packs(launch.inputs[Self::kLogits], shape.back(), [&]<class T, int N>(Packing<T, N>) {
    start(logit_gradients<T, N>, grid_of_rows(shape, N), stream, {shape.back(), op.classes, op.smoothing},
          launch.in<float>(Self::kDloss), launch.in<T>(Self::kLogits),
          launch.in<std::int32_t>(Self::kLabels) + op.first_label, launch.in<float>(Self::kLogSumExp),
          launch.out<T>(Self::kDlogits));
  });
}

template <>
void enqueue(const SumRows& /*op*/, const Launch& launch, cudaStream_t stream) {
  start(sum_rows, {1}, stream, launch.inputs[SumRows::kX].elements(), launch.in<float>(SumRows::kX),
        launch.in<float>(SumRows::kWeights), launch.out<float>(SumRows::kSum));
}

}  // namespace lockstep::cuda
