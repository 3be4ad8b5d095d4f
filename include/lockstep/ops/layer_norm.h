#pragma once

#include <array>

#include "lockstep/graph/op.h"

namespace lockstep::ops {

/// Normalises each row of x [..., C], then applies gain and bias (optional), f32[C] each. Without `centres` the mean is
/// taken to be 0, which is RMSNorm. `statistics` f32[rows, 2] are each row's mean and 1 / sqrt(variance + epsilon).
struct LayerNorm {
  static constexpr std::string_view kName = "layer_norm";
  enum Input { kX, kGain, kBias, kInputs };
  enum Output { kY, kStatistics, kPeak };

  float epsilon = 1e-5F;
  bool centres = true;
  bool takes_peak = false;

  Types infer(const InputTypes& in) const;
  void differentiate(Backward& backward) const;
};

struct LayerNormGradInput {
  static constexpr std::string_view kName = "layer_norm_grad_input";
  enum Input { kDy, kX, kStatistics, kGain, kAddend, kInputs };
  enum Output { kDx, kPeak };
  static constexpr std::array kAliases{may_overwrite(kDx, kDy), may_overwrite(kDx, kAddend)};

  bool centres = true;
  bool takes_peak = false;

  Types infer(const InputTypes& in) const;
};

struct LayerNormGradParameters {
  static constexpr std::string_view kName = "layer_norm_grad_parameters";
  enum Input { kDy, kX, kStatistics, kInputs };
  enum Output { kDgain, kDbias };

  Types infer(const InputTypes& in) const;
};

/// LayerNormGradInput and LayerNormGradParameters in one pass. `residual` is the former's addend.
struct LayerNormGrad {
  static constexpr std::string_view kName = "layer_norm_grad";
  enum Input { kDy, kX, kStatistics, kGain, kResidual, kInputs };
  enum Output { kDx, kDgain, kDbias, kSums, kPeak };
  static constexpr std::array kAliases{may_overwrite(kDx, kDy), may_overwrite(kDx, kResidual)};

  /// On a card, each of a block's 256 threads keeps the sums of 16 bytes of a row.
  static bool takes(const TensorType& x) {
    const int64_t row_bytes = x.shape.back() * size_of(x.dtype);
    return row_bytes % 16 == 0 && row_bytes <= 256 * 16;
  }

  bool centres = true;
  bool sums_columns = false;  ///< Also gives dx's ColumnSum.
  bool takes_peak = false;

  Types infer(const InputTypes& in) const;
};

}  // namespace lockstep::ops
