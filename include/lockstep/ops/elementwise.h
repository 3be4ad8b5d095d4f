#pragma once

#include <array>

#include "lockstep/core/random.h"
#include "lockstep/graph/op.h"

namespace lockstep::ops {

/// An f32 tensor with `value` everywhere.
struct Fill {
  static constexpr std::string_view kName = "fill";
  enum Input { kInputs };
  enum Output { kY };

  Shape shape;
  float value = 0;

  Types infer(const InputTypes& /*in*/) const { return {f32(shape)}; }
};

struct Add {
  static constexpr std::string_view kName = "add";
  enum Input { kLeft, kRight, kInputs };
  enum Output { kY };
  static constexpr std::array kAliases{may_overwrite(kY, kLeft), may_overwrite(kY, kRight)};

  Types infer(const InputTypes& in) const;
  void differentiate(Backward& backward) const;
};

/// x / 2 * (1 + erf(x / sqrt(2))) if `exact`, else GPT-2's x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3))).
struct Gelu {
  static constexpr std::string_view kName = "gelu";
  enum Input { kX, kInputs };
  enum Output { kY, kPeak };
  static constexpr std::array kAliases{may_overwrite(kY, kX)};

  bool exact = false;
  bool takes_peak = false;

  Types infer(const InputTypes& in) const;
  void differentiate(Backward& backward) const;
};

struct GeluGrad {
  static constexpr std::string_view kName = "gelu_grad";
  enum Input { kDy, kX, kInputs };
  enum Output { kDx, kSums, kPeak };
  static constexpr std::array kAliases{may_overwrite(kDx, kDy)};

  bool exact = false;
  bool sums_columns = false;  ///< Also gives dx's ColumnSum.
  bool takes_peak = false;

  Types infer(const InputTypes& in) const;
};

/// x [..., 2 * F] holds a row's gates, then its values -> gate * sigmoid(gate) * value, [..., F] (Shazeer 2020).
struct SwiGlu {
  static constexpr std::string_view kName = "swiglu";
  enum Input { kX, kInputs };
  enum Output { kY, kPeak };

  bool with_gelu = false;  ///< GeGLU: the gate passes through Gelu's tanh form instead.
  bool takes_peak = false;

  Types infer(const InputTypes& in) const;
  void differentiate(Backward& backward) const;
};

struct SwiGluGrad {
  static constexpr std::string_view kName = "swiglu_grad";
  enum Input { kDy, kX, kInputs };
  enum Output { kDx, kPeak };
  static constexpr std::array kAliases{may_overwrite(kDx, kX)};

  bool with_gelu = false;
  bool takes_peak = false;

  Types infer(const InputTypes& in) const;
};

/// max(x, 0)^2 (So et al. 2021).
struct SquaredRelu {
  static constexpr std::string_view kName = "squared_relu";
  enum Input { kX, kInputs };
  enum Output { kY };
  static constexpr std::array kAliases{may_overwrite(kY, kX)};

  Types infer(const InputTypes& in) const;
  void differentiate(Backward& backward) const;
};

struct SquaredReluGrad {
  static constexpr std::string_view kName = "squared_relu_grad";
  enum Input { kDy, kX, kInputs };
  enum Output { kDx };
  static constexpr std::array kAliases{may_overwrite(kDx, kDy)};

  Types infer(const InputTypes& in) const;
};

/// cap * tanh(x / cap), which is near x while that is small, and never beyond the cap.
struct SoftCap {
  static constexpr std::string_view kName = "soft_cap";
  enum Input { kX, kInputs };
  enum Output { kY };
  static constexpr std::array kAliases{may_overwrite(kY, kX)};

  float cap = 1;

  Types infer(const InputTypes& in) const;
  void differentiate(Backward& backward) const;
};

struct SoftCapGrad {
  static constexpr std::string_view kName = "soft_cap_grad";
  enum Input { kDy, kX, kInputs };
  enum Output { kDx };
  static constexpr std::array kAliases{may_overwrite(kDx, kDy)};

  float cap = 1;

  Types infer(const InputTypes& in) const;
};

/// dy where y is positive, and zero elsewhere.
struct ReluGrad {
  static constexpr std::string_view kName = "relu_grad";
  enum Input { kDy, kY, kInputs };
  enum Output { kDx };
  static constexpr std::array kAliases{may_overwrite(kDx, kDy)};

  Types infer(const InputTypes& in) const;
};

/// Zeroes a share `rate` of x [N, ...] and scales the rest by 1 / (1 - rate). `positions` i64[N] are the samples'
/// places in the data stream. Element e of a sample is dropped if 16-bit number e % 8 (low half of a word first) of
/// random.draw(position, e / 8) is below floor(rate * 65536). No mask is stored: the gradient draws it again.
struct Dropout {
  static constexpr std::string_view kName = "dropout";
  enum Input { kX, kPositions, kAddend, kInputs };
  enum Output { kY };
  static constexpr std::array kAliases{may_overwrite(kY, kX), may_overwrite(kY, kAddend)};

  float rate = 0;
  RandomStream random;
  int64_t first = 0;  ///< Where x is a part of each sample: the number e of its first element, a multiple of 8.

  Types infer(const InputTypes& in) const;
  void differentiate(Backward& backward) const;
};

/// u8 [N, H, W, C] -> (x / 255 - mean[c]) / deviation[c].
struct NormalizeImages {
  static constexpr std::string_view kName = "normalize_images";
  static constexpr int kMaxChannels = 4;
  enum Input { kImages, kInputs };
  enum Output { kY };

  DType dtype = DType::kF32;
  std::array<float, kMaxChannels> mean{};
  std::array<float, kMaxChannels> deviation{};

  Types infer(const InputTypes& in) const;
};

}  // namespace lockstep::ops
