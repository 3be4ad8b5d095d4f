#pragma once

#include <array>

#include "lockstep/graph/op.h"

/// Ops that move elements and compute nothing. Each is its own gradient.
namespace lockstep::ops {

/// [A, B, C, D] -> [A, C, B, D]
struct SwapAxes {
  static constexpr std::string_view kName = "swap_axes";
  enum Input { kX, kInputs };
  enum Output { kY };

  Types infer(const InputTypes& in) const;
  void differentiate(Backward& backward) const;
};

/// x [N, T, C] -> [N, length, C]: the tokens from `first` on, with zeros where x has none. So a negative `first` makes
/// room in front, and the sum of two slices joins two sequences.
struct Slice {
  static constexpr std::string_view kName = "slice";
  enum Input { kX, kAddend, kInputs };
  enum Output { kY };
  static constexpr std::array kAliases{may_overwrite(kY, kAddend)};

  int64_t first = 0;
  int64_t length = 0;

  Types infer(const InputTypes& in) const;
  void differentiate(Backward& backward) const;
};

}  // namespace lockstep::ops
