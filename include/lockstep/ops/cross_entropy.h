#pragma once

#include <array>

#include "lockstep/graph/op.h"

namespace lockstep::ops {

/// Softmax and cross-entropy of logits [..., V] against labels i32[...]. Only the first `classes` columns count; the
/// rest are padding. A row with a negative label is padding too. Padding may hold anything, and gets a zero gradient.
/// With flat labels, the logits may be just the rows from `first_label` on.
/// The target distribution gives `smoothing` / classes to every class and the remainder to the label.
///
/// `loss` and `log_sum_exp` are f32[...], one number a row, and 0 for padding. SumRows makes a training loss of them.
/// `count` and `correct` are f32[1] sums over the real rows. A row is correct if its label is its first largest logit.
struct CrossEntropy {
  static constexpr std::string_view kName = "cross_entropy";
  enum Input { kLogits, kLabels, kInputs };
  enum Output { kLoss, kCount, kCorrect, kLogSumExp };

  int64_t classes = 0;
  float smoothing = 0;
  int64_t first_label = 0;

  Types infer(const InputTypes& in) const;
  void differentiate(Backward& backward) const;
};

struct CrossEntropyGrad {
  static constexpr std::string_view kName = "cross_entropy_grad";
  enum Input { kDloss, kLogits, kLabels, kLogSumExp, kInputs };
  enum Output { kDlogits };
  static constexpr std::array kAliases{may_overwrite(kDlogits, kLogits)};

  int64_t classes = 0;
  float smoothing = 0;
  int64_t first_label = 0;

  Types infer(const InputTypes& in) const;
};

/// CrossEntropy and CrossEntropyGrad in one pass over the logits.
struct CrossEntropyWithGrad {
  static constexpr std::string_view kName = "cross_entropy_with_grad";
  enum Input { kLogits, kLabels, kDloss, kInputs };
  enum Output { kLoss, kCount, kCorrect, kLogSumExp, kDlogits };
  static constexpr std::array kAliases{may_overwrite(kDlogits, kLogits)};

  CrossEntropy loss;

  Types infer(const InputTypes& in) const;
};

/// logits [N, V], targets f32[N, V] -> f32[N]: each row's mean, over the classes, of the cross-entropy between a target
/// and the sigmoid of its logit. A row with a negative number in `labels` i32[N] is padding, and gives 0.
/// A target t first becomes t * (1 - smoothing) + smoothing * `neutral`; then, if the threshold is not 0, it becomes 1
/// if it is above the threshold, and else 0.
struct BinaryCrossEntropy {
  static constexpr std::string_view kName = "binary_cross_entropy";
  enum Input { kLogits, kTargets, kLabels, kInputs };
  enum Output { kLoss };

  float smoothing = 0;
  float neutral = 0;
  float threshold = 0;

  Types infer(const InputTypes& in) const;
  void differentiate(Backward& backward) const;
};

struct BinaryCrossEntropyGrad {
  static constexpr std::string_view kName = "binary_cross_entropy_grad";
  enum Input { kLogits, kTargets, kLabels, kDloss, kInputs };
  enum Output { kDlogits };
  static constexpr std::array kAliases{may_overwrite(kDlogits, kLogits)};

  BinaryCrossEntropy loss;

  Types infer(const InputTypes& in) const;
};

/// x f32[...] -> f32[1]: the sum of one number for each row, such as its loss, times the optional `weights` f32[...].
/// The weights get no gradient.
struct SumRows {
  static constexpr std::string_view kName = "sum_rows";
  enum Input { kX, kWeights, kInputs };
  enum Output { kSum };

  Types infer(const InputTypes& in) const;
  void differentiate(Backward& backward) const;
};

struct SumRowsGrad {
  static constexpr std::string_view kName = "sum_rows_grad";
  enum Input { kDsum, kWeights, kInputs };
  enum Output { kDx };

  Shape rows;

  Types infer(const InputTypes& in) const;
};

}  // namespace lockstep::ops
