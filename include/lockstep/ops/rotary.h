#pragma once

#include <array>

#include "lockstep/graph/op.h"

/// Rotary positions (Su et al. 2021). Elements i and i + D / 2 of a head are a point, which turns with the token's
/// place, so that the product of a query and a key depends on their distance alone.
namespace lockstep::ops {

/// places i32[...] -> f32[..., 2 * pairs]: the cosine of each pair's angle, then each sine. An angle is the product of
/// the place and the pair's frequency, rounded to f32 as the published models were trained with it.
struct RotaryAngles {
  static constexpr std::string_view kName = "rotary_angles";
  static constexpr int kMaxPairs = 128;
  enum Input { kPlaces, kInputs };
  enum Output { kAngles };

  int pairs = 0;
  std::array<float, kMaxPairs> frequencies{};

  Types infer(const InputTypes& in) const;
};

/// A token's heads: `queries` of them, then `keys`, then as many values. Rotary repeats each key and value `copies`
/// times, which gives each of a group of queries its own.
struct RotaryHeads {
  int queries = 1;
  int keys = 1;
  int copies = 1;

  constexpr int before() const { return queries + 2 * keys; }
  constexpr int after() const { return queries + 2 * keys * copies; }
  constexpr bool turns(int head) const { return head < queries + keys; }
  /// Where one of the heads before lies afterwards, and how often.
  constexpr int first_copy(int head) const { return head < queries ? head : queries + (head - queries) * copies; }
  constexpr int copies_of(int head) const { return head < queries ? 1 : copies; }
};

/// x [..., heads.before() * D], angles f32[..., D] -> [..., heads.after() * D], with the queries and keys turned.
struct Rotary {
  static constexpr std::string_view kName = "rotary";
  enum Input { kX, kAngles, kInputs };
  enum Output { kY };

  RotaryHeads heads;

  Types infer(const InputTypes& in) const;
  void differentiate(Backward& backward) const;
};

struct RotaryGrad {
  static constexpr std::string_view kName = "rotary_grad";
  enum Input { kDy, kAngles, kInputs };
  enum Output { kDx };

  RotaryHeads heads;

  Types infer(const InputTypes& in) const;
};

}  // namespace lockstep::ops
