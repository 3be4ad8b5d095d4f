#pragma once

#include "lockstep/graph/op.h"

/// Arithmetic on token ids and positions. A negative id is padding, which comes after a row's real tokens.
namespace lockstep::ops {

/// i32[N, T] -> i32[N]: how many of each row's ids are real.
struct CountTokens {
  static constexpr std::string_view kName = "count_tokens";
  enum Input { kIds, kInputs };
  enum Output { kLengths };

  Types infer(const InputTypes& in) const;
};

/// i32[N, T] -> i32[N, T]: puts `start` in front of each row, and drops its last id. This makes a decoder's inputs from
/// its labels.
struct ShiftTokens {
  static constexpr std::string_view kName = "shift_tokens";
  enum Input { kIds, kInputs };
  enum Output { kY };

  std::int32_t start = 0;

  Types infer(const InputTypes& in) const;
};

/// Lays positions i32[N, T] out in a grid, and gives each one's row and column.
struct GridPositions {
  static constexpr std::string_view kName = "grid_positions";
  enum Input { kPositionIds, kInputs };
  enum Output { kRows, kColumns };

  std::int32_t columns = 1;

  Types infer(const InputTypes& in) const;
};

}  // namespace lockstep::ops
