#pragma once

#include <array>

#include "lockstep/graph/op.h"

/// Ops that move elements. The gradient of each is the same op with other attributes.
namespace lockstep::ops {

/// [A, B, C, D] -> [A, C, B, D]
struct SwapAxes {
  static constexpr std::string_view kName = "swap_axes";
  enum Input { kX, kInputs };
  enum Output { kY };

  Types infer(const InputTypes& in) const;
  void differentiate(Backward& backward) const;
};

/// x [N, T, ...] -> [N, length, ...]: the tokens from `first` on, times `factor`, with zeros where x has none. So a
/// negative `first` makes room in front, and the sum of two slices joins two sequences. Written over its addend, it
/// costs only the tokens that x has.
struct Slice {
  static constexpr std::string_view kName = "slice";
  enum Input { kX, kAddend, kInputs };
  enum Output { kY };
  static constexpr std::array kAliases{may_overwrite(kY, kAddend)};

  int64_t first = 0;
  int64_t length = 0;
  DType dtype = DType::kAbsent;  ///< The result's type, if it differs from that of x.
  float factor = 1;
  bool pads = true;  ///< If not, the tokens that x lacks are left unwritten, for a collective to fill.

  Types infer(const InputTypes& in) const;
  void differentiate(Backward& backward) const;
};

/// What a Slice does within one sample, in elements: y[e] comes from x[e + shift].
struct SliceLayout {
  SliceLayout(const Slice& op, const Shape& x, bool over_addend);

  KERNEL_FN bool is_covered(int64_t element) const { return element + shift >= 0 && element + shift < x_size; }

  int64_t x_size;
  int64_t y_size;
  int64_t shift;
  int64_t begin;  ///< The range of elements of y that have to be written.
  int64_t end;
};

}  // namespace lockstep::ops
