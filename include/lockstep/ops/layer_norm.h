#pragma once

#include <array>

#include "lockstep/graph/op.h"

namespace lockstep::ops {

/// Normalises each row of x [..., C], then applies gain and bias (optional), f32[C] each. Without `centres` the mean is
/// taken to be 0, which is RMSNorm. `statistics` f32[rows, 2] are each row's mean and 1 / sqrt(variance + epsilon).
struct LayerNorm {
  static constexpr std::string_view kName = "layer_norm";
  enum Input { kX, kGain, kBias, kInputs };
  enum Output { kY, kStatistics };

  float epsilon = 1e-5F;
  bool centres = true;

  Types infer(const InputTypes& in) const;
  void differentiate(Backward& backward) const;
};

struct LayerNormGradInput {
  static constexpr std::string_view kName = "layer_norm_grad_input";
  enum Input { kDy, kX, kStatistics, kGain, kAddend, kInputs };
  enum Output { kDx };
  static constexpr std::array kAliases{may_overwrite(kDx, kDy), may_overwrite(kDx, kAddend)};

  bool centres = true;

  Types infer(const InputTypes& in) const;
};

struct LayerNormGradParameters {
  static constexpr std::string_view kName = "layer_norm_grad_parameters";
  enum Input { kDy, kX, kStatistics, kInputs };
  enum Output { kDgain, kDbias };

  Types infer(const InputTypes& in) const;
};

}  // namespace lockstep::ops
