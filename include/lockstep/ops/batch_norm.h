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

/// The first half of the backward pass, on dy + summand where the ReLU let y through. With a residual, that gated
/// gradient is the residual's too, so it is an output, zero in padding, and the optional y tells the gate. Without one,
/// neither it nor y goes through memory: given the optional gain and bias, both halves find the gate from x.
struct BatchNormGradSums {
  static constexpr std::string_view kName = "batch_norm_grad_sums";
  enum Input { kDy, kX, kStatistics, kRealRows, kY, kGain, kBias, kSummand, kInputs };
  enum Output { kGated, kDgain, kDbias };
  static constexpr std::array kAliases{may_overwrite(kGated, kDy), may_overwrite(kGated, kSummand),
                                       may_overwrite(kGated, kY)};

  bool has_residual = false;

  Types infer(const InputTypes& in) const;
};

/// With the optional bias, dy is still to be gated.
struct BatchNormGradInput {
  static constexpr std::string_view kName = "batch_norm_grad_input";
  enum Input { kDy, kX, kStatistics, kRealRows, kGain, kDgain, kDbias, kBias, kInputs };
  enum Output { kDx };
  static constexpr std::array kAliases{may_overwrite(kDx, kX), may_overwrite(kDx, kDy)};

  Types infer(const InputTypes& in) const;
};

/// BatchNorm with a given mean and variance, f32[C] each, on all samples. It is also the frozen form of a
/// batch norm, and so has gradients for x and the residual alone.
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
