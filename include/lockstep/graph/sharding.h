#pragma once

#include <cstdint>

#include "lockstep/core/rank_group.h"

namespace lockstep {

/// Which of several equal parts of a tensor a rank holds. A tensor that is not sharded is part 0 of 1.
struct Share {
  /// A share is a whole number of blocks of this many elements, so that it is aligned, and so that a norm which is
  /// taken block by block does not depend on the sharding.
  static constexpr int64_t kBlock = 4096;

  int index = 0;
  int count = 1;

  /// The ranks that hold the parts, which are neighbours.
  RankGroup group() const { return {count, 1}; }
};

/// How a job divides its model among the ranks. Only matrices are divided, since gains and biases are tiny.
struct Sharding {
  enum class Level : std::uint8_t {
    kNone,
    kOptimizer,  ///< The masters, gradient sums and optimizer state. Every rank keeps whole working weights.
    kWeights,    ///< All weights too, frozen or not. They are gathered for each use.
  };

  Level level = Level::kNone;
  /// The ranks that share one copy: a divisor of the job's ranks, and 1 exactly if the level is kNone.
  int ranks = 1;

  bool is_on() const { return level != Level::kNone; }
  Share share_of(int rank) const { return {rank % ranks, ranks}; }
  /// The ranks that hold the same shares, in a job of `all_ranks`.
  RankGroup replicas(int all_ranks) const { return {all_ranks / ranks, ranks}; }

  bool operator==(const Sharding&) const = default;
};

}  // namespace lockstep
