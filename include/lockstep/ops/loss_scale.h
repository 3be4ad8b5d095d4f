#pragma once

#include <array>

#include "lockstep/graph/op.h"

/// Dynamic loss scaling for f16, by the rules of PyTorch's GradScaler. Its state is i64[LossScale::kFields], and all
/// zeros at the start.
namespace lockstep::ops {

/// state -> f32[1]: the scale divided by `terms`. The scale is meant for a mean, and our loss is a sum.
struct LossScale {
  static constexpr std::string_view kName = "loss_scale";
  enum Input { kState, kInputs };
  enum Output { kFactor };

  enum Field { kDoublings, kCleanSteps, kFields };
  /// The scale is 2^(kFirstExponent + state[kDoublings]), and at least 1.
  static constexpr int kFirstExponent = 16;

  int64_t terms = 1;  ///< A power of two, so that scaling rounds nothing.

  Types infer(const InputTypes& in) const;
};

/// Follows PrepareUpdate. If that has skipped a step whose `loss` f32[1] is finite, the scale is halved, and the skip
/// is taken off PrepareUpdate's `counters`. After kStepsToDouble steps in a row that were taken, the scale doubles.
struct AdjustLossScale {
  static constexpr std::string_view kName = "adjust_loss_scale";
  enum Input { kState, kCounters, kControl, kLoss, kInputs };
  enum Output { kNewState, kNewCounters };
  static constexpr std::array kAliases{updates(kNewState, kState), updates(kNewCounters, kCounters)};

  static constexpr int64_t kStepsToDouble = 2000;

  Types infer(const InputTypes& in) const;
};

}  // namespace lockstep::ops
