#pragma once

#include "lockstep/core/tensor_type.h"

namespace lockstep::cuda {

/// result [rows, columns] = epilogue(left x right + bias + addend), all row-major and summed in f32.
struct MatrixProduct {
  /// The order of an engine's operands. The bias [columns] has the result's type, and the addend may be the result.
  /// kBefore gets the input of a GELU. Only fp8 factors have scales, f32[1] each, and the others' are null.
  enum Operand : std::uint8_t { kLeft, kRight, kResult, kBias, kAddend, kBefore, kLeftScale, kRightScale, kOperands };
  enum class Epilogue : std::uint8_t { kNone, kRelu, kGelu };

  /// In fp8, the right factor is never a gradient.
  DType right_type() const { return is_fp8(operands) ? DType::kE4M3 : operands; }

  int64_t rows;
  int64_t columns;
  int64_t depth;
  bool left_transposed = false;   ///< `left` is stored as [depth, rows].
  bool right_transposed = false;  ///< `right` is stored as [columns, depth].
  DType operands;                 ///< The left factor's type.
  DType result;
  bool bias = false;
  bool addend = false;
  Epilogue epilogue = Epilogue::kNone;  ///< Any other needs a bias.
};

}  // namespace lockstep::cuda
