#pragma once

#include <array>

#include "lockstep/graph/op.h"

/// Matrix products of fp8 factors, each with one scale. compile/fp8.cpp puts them in the place of linear layers.
namespace lockstep::ops {

/// x -> f32[1]: the largest magnitude, not counting NaNs. An op with a kPeak output can give it without this pass.
struct Peak {
  static constexpr std::string_view kName = "peak";
  enum Input { kX, kInputs };
  enum Output { kLargest };

  Types infer(const InputTypes& in) const;
};

/// x [..., C] -> x / scale in `dtype`, as [rows, C], as [C, rows], or as both. `scale` f32[1] is the smallest power of
/// two that brings `peak` f32[1] within the type's range.
struct ToFp8 {
  static constexpr std::string_view kName = "to_fp8";
  static constexpr int64_t kMultiple = 16;  ///< Of both the rows and C, as tensor cores need.
  enum Input { kX, kLargest, kInputs };
  enum Output { kPlain, kTransposed, kScale };

  DType dtype = DType::kE4M3;
  bool plain = false;
  bool transposed = false;

  Types infer(const InputTypes& in) const;
};

/// result = left [M, K] * transposed right [N, K] * both scales + bias f32[N] (optional). Tensor cores take fp8 in no
/// other layout.
struct Fp8Product {
  static constexpr std::string_view kName = "fp8_product";
  enum Input { kLeft, kRight, kBias, kAddend, kLeftScale, kRightScale, kInputs };
  enum Output { kResult };
  static constexpr std::array kAliases{may_overwrite(kResult, kAddend)};

  TensorType result;  ///< M rows of N.

  Types infer(const InputTypes& in) const;
};

}  // namespace lockstep::ops
