#pragma once

#include "lockstep/core/tensor_type.h"

namespace lockstep::cuda {

/// result [rows, columns] = left x right + bias + addend, all row-major and summed in f32.
struct MatrixProduct {
  /// The order of an engine's operands. The bias [columns] has the result's type, and the addend may be the result.
  enum Operand : std::uint8_t { kLeft, kRight, kResult, kBias, kAddend };

  int64_t rows;
  int64_t columns;
  int64_t depth;
  bool left_transposed = false;   ///< `left` is stored as [depth, rows].
  bool right_transposed = false;  ///< `right` is stored as [columns, depth].
  DType operands;
  DType result;
  bool bias = false;
  bool addend = false;
};

}  // namespace lockstep::cuda
