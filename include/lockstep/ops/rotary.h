#pragma once

#include <array>

#include "lockstep/graph/op.h"

/// Rotary positions (Su et al. 2021). Elements i and i + D / 2 of a head are a point, which turns with the token's
/// position, so that the product of a query and a key depends on their distance alone.
namespace lockstep::ops {

/// positions i32[...] -> f32[..., 2 * pairs]: the cosine of each pair's angle, then each sine. An angle is the product
/// of the position and the pair's frequency, rounded to f32 as the published models were trained with it.
struct RotaryAngles {
  static constexpr std::string_view kName = "rotary_angles";
  static constexpr int kMaxPairs = 128;
  enum Input { kPositionIds, kInputs };
  enum Output { kAngles };

  int pairs = 0;
  std::array<float, kMaxPairs> frequencies{};

  Types infer(const InputTypes& in) const;
};

/// A token's packed heads: `queries` of them, then `keys`, then as many values as keys.
struct RotaryHeads {
  int queries = 1;
  int keys = 1;

  constexpr int count() const { return queries + 2 * keys; }
  constexpr bool turns(int head) const { return head < queries + keys; }
};

/// x [..., heads.count() * D], angles f32[..., D] -> x with its queries and keys turned.
struct Rotary {
  static constexpr std::string_view kName = "rotary";
  enum Input { kX, kAngles, kInputs };
  enum Output { kY };

  RotaryHeads heads;

  Types infer(const InputTypes& in) const;
  void differentiate(Backward& backward) const;
};

/// Turns the gradient back by the same angles. The inputs are in Rotary's slots.
struct RotaryGrad {
  static constexpr std::string_view kName = "rotary_grad";
  enum Input { kDy, kAngles, kInputs };
  enum Output { kDx };

  RotaryHeads heads;

  Types infer(const InputTypes& in) const;
};

}  // namespace lockstep::ops
