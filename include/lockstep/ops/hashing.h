#pragma once

#include "lockstep/core/random.h"
#include "lockstep/graph/op.h"

/// Locality-sensitive hashing, which brings together the tokens that would attend to each other (Kitaev et al. 2020).
/// None of these ops has a gradient.
namespace lockstep::ops {

/// Standard normal numbers in f32, drawn anew for each `position` i64[1]. Element e is sqrt(-2 ln u) cos(2 pi v), where
/// u and v are the unit_interval() of the first two words of random.draw(position, e).
struct RandomNormal {
  static constexpr std::string_view kName = "random_normal";
  enum Input { kPosition, kInputs };
  enum Output { kY };

  Shape shape;
  RandomStream random;

  Types infer(const InputTypes& in) const;
};

/// x [N, T, heads * D], rotations f32[heads, rounds, D, B / 2] -> i32[N, T, heads * rounds]: for each head's vector q
/// and each round's rotation R, the first largest of the B numbers [q R, -q R].
struct HashTokens {
  static constexpr std::string_view kName = "hash_tokens";
  enum Input { kX, kRotations, kInputs };
  enum Output { kBuckets };

  Types infer(const InputTypes& in) const;
};

/// Hash buckets i32[N, T, H] below `count` -> i32[N, H, T]: the tokens' positions, sorted by hash bucket and then by
/// position. The positions from a sample's length on come last; `lengths` i32[N] is optional.
struct SortByBucket {
  static constexpr std::string_view kName = "sort_by_bucket";
  enum Input { kBuckets, kLengths, kInputs };
  enum Output { kOrder };

  std::int32_t count = 2;

  Types infer(const InputTypes& in) const;
};

}  // namespace lockstep::ops
