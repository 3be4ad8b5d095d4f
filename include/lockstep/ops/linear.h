#pragma once

#include <array>

#include "lockstep/graph/op.h"

namespace lockstep::ops {

/// y [..., out] = x [..., in] * transposed weight [out, in] + bias f32[out] (optional).
struct Linear {
  static constexpr std::string_view kName = "linear";
  enum Input { kX, kWeight, kBias, kAddend, kInputs };
  enum Output { kY };
  static constexpr std::array kAliases{may_overwrite(kY, kAddend)};

  Types infer(const InputTypes& in) const;
  void differentiate(Backward& backward) const;
};

/// y = activation(Linear + residual). A GELU, which is the tanh form, also gives its input, for the gradient.
struct ActivatedLinear {
  static constexpr std::string_view kName = "activated_linear";
  enum Input { kX, kWeight, kBias, kResidual, kInputs };
  enum Output { kY, kBefore };
  static constexpr std::array kAliases{may_overwrite(kY, kResidual)};

  enum class Activation : std::uint8_t { kRelu, kGelu };
  Activation activation = Activation::kRelu;

  Types infer(const InputTypes& in) const;
};

/// dx [..., in] = dy [..., out] * weight [out, in].
struct LinearGradInput {
  static constexpr std::string_view kName = "linear_grad_input";
  enum Input { kDy, kWeight, kAddend, kInputs };
  enum Output { kDx };
  static constexpr std::array kAliases{may_overwrite(kDx, kAddend)};

  Types infer(const InputTypes& in) const;
};

/// f32[out, in] = transposed dy [..., out] * x [..., in].
struct LinearGradWeight {
  static constexpr std::string_view kName = "linear_grad_weight";
  enum Input { kDy, kX, kAddend, kInputs };
  enum Output { kDweight };
  static constexpr std::array kAliases{may_overwrite(kDweight, kAddend)};

  Types infer(const InputTypes& in) const;
};

/// x [..., C] -> f32[C]: the gradient of a bias.
struct ColumnSum {
  static constexpr std::string_view kName = "column_sum";
  enum Input { kX, kInputs };
  enum Output { kSum };

  Types infer(const InputTypes& in) const;
};

}  // namespace lockstep::ops
