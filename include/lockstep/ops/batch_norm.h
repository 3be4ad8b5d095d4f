#pragma once

#include <array>

#include "lockstep/graph/op.h"

namespace lockstep::ops {

/// y = relu((x - mean) / sqrt(variance + epsilon) * gain + bias + residual), for x [N, ..., C], with the residual and
/// the ReLU optional. The statistics are those of the first `real_rows` (i32[1], perhaps 0) samples. The other samples
/// are padding: whatever they hold, their output and their gradients are zero.
///
/// `statistics` f32[2, C] are the mean and 1 / sqrt(variance + epsilon).
/// `moments` f32[2 C + 1] are real_rows x (the means, the unbiased variances, 1), so their sum over micro-batches
/// holds a weighted average and its weight. The unbiased variance of a single value counts as 0.
struct BatchNorm {
  static constexpr std::string_view kName = "batch_norm";
  enum Input { kX, kGain, kBias, kRealRows, kResidual, kInputs };
  enum Output { kY, kStatistics, kMoments };
  static constexpr std::array kAliases{may_overwrite(kY, kResidual)};

  float epsilon = 1e-5F;
  bool relu = false;

  Types infer(const InputTypes& in) const;
  void differentiate(Backward& backward) const;
};

/// BatchNorm's `moments` alone. With MergeMoments and BatchNormApply, it makes a batch norm over several ranks.
struct BatchNormMoments {
  static constexpr std::string_view kName = "batch_norm_moments";
  enum Input { kX, kRealRows, kInputs };
  enum Output { kMoments };

  Types infer(const InputTypes& in) const;
};

/// From the moments of several micro-batches, f32[1, groups, 2 C + 1], to the `statistics` and `moments` that BatchNorm
/// would give for all of their samples together.
struct MergeMoments {
  static constexpr std::string_view kName = "merge_moments";
  enum Input { kGroups, kInputs };
  enum Output { kStatistics, kMoments };

  int64_t pixels = 1;  ///< The pixels of one sample.
  float epsilon = 1e-5F;

  Types infer(const InputTypes& in) const;
};

/// BatchNorm's y, from the statistics and moments that MergeMoments has made of x on all ranks. Its gradient includes
/// what flows through those statistics, and so sums over the ranks.
struct BatchNormApply {
  static constexpr std::string_view kName = "batch_norm_apply";
  enum Input { kX, kGain, kBias, kRealRows, kResidual, kStatistics, kMoments, kInputs };
  enum Output { kY };
  static constexpr std::array kAliases{may_overwrite(kY, kResidual)};

  bool relu = false;

  Types infer(const InputTypes& in) const;
  void differentiate(Backward& backward) const;
};

/// Splits `totals` f32[1, 2 C], the gain's and the bias's gradients over all ranks, and scales them by this rank's
/// share of the samples that `moments` counts. BatchNormGradInput divides by its own pixels, and so gets the means over
/// all ranks.
struct ShareGradSums {
  static constexpr std::string_view kName = "share_grad_sums";
  enum Input { kTotals, kRealRows, kMoments, kInputs };
  enum Output { kDgain, kDbias };

  Types infer(const InputTypes& in) const;
};

/// From a mean and a variance, f32[C] each, to BatchNorm's `statistics`.
struct InvertVariance {
  static constexpr std::string_view kName = "invert_variance";
  enum Input { kMean, kVariance, kInputs };
  enum Output { kStatistics };

  float epsilon = 1e-5F;

  Types infer(const InputTypes& in) const;
};

/// The first half of the backward pass: the channels' sums of the gated gradient, which is dy + summand where the ReLU
/// let y through. With a residual, the gated gradient is also the residual's gradient, so it is an output (zero in
/// padding), and the optional y gives the gate. Without a residual, both halves recompute the gate from x and the
/// optional gain and bias, which saves storing the gated gradient and reading y. Without `real_rows`, all samples are
/// real. With a residual, x and the statistics may be left out, and then there is no gradient of the gain.
struct BatchNormGradSums {
  static constexpr std::string_view kName = "batch_norm_grad_sums";
  enum Input { kDy, kX, kStatistics, kRealRows, kY, kGain, kBias, kSummand, kInputs };
  enum Output { kGated, kDgain, kDbias };
  static constexpr std::array kAliases{may_overwrite(kGated, kDy), may_overwrite(kGated, kSummand),
                                       may_overwrite(kGated, kY)};

  bool has_residual = false;

  Types infer(const InputTypes& in) const;
};

/// The second half of the backward pass. If the optional bias is given, the kernel applies the ReLU's gate to dy
/// itself.
struct BatchNormGradInput {
  static constexpr std::string_view kName = "batch_norm_grad_input";
  enum Input { kDy, kX, kStatistics, kRealRows, kGain, kDgain, kDbias, kBias, kInputs };
  enum Output { kDx };
  static constexpr std::array kAliases{may_overwrite(kDx, kX), may_overwrite(kDx, kDy)};

  Types infer(const InputTypes& in) const;
};

/// BatchNorm with a given mean and variance, f32[C] each, on all samples. A frozen batch norm uses this op in training
/// too. The mean and the variance get no gradient.
struct BatchNormInference {
  static constexpr std::string_view kName = "batch_norm_inference";
  enum Input { kX, kGain, kBias, kMean, kVariance, kResidual, kInputs };
  enum Output { kY };
  static constexpr std::array kAliases{may_overwrite(kY, kX), may_overwrite(kY, kResidual)};

  float epsilon = 1e-5F;
  bool relu = false;

  Types infer(const InputTypes& in) const;
  void differentiate(Backward& backward) const;
};

}  // namespace lockstep::ops
