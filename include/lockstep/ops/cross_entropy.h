#pragma once

#include <array>

#include "lockstep/graph/op.h"

namespace lockstep::ops {

/// Softmax and cross-entropy of logits [..., V] against labels i32[...]. Only the first `classes` columns are seen; the
/// rest are padding. A row with a negative label is padding too. Padding may hold anything, and gets a zero gradient.
/// The logits may be a run of the rows only, from `first_label` on, if the labels are flat.
/// The target gives `smoothing` / classes to every class and the remainder to the label.
///
/// `loss`, `count` and `correct` are f32[1] sums over the real rows. A row is correct if its label is its first
/// largest logit. `log_sum_exp` f32[...] is 0 for padding.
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

}  // namespace lockstep::ops
