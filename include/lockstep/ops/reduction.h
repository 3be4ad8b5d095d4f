#pragma once

#include <array>

#include "lockstep/core/rank_group.h"
#include "lockstep/graph/op.h"

/// Sums over the micro-batches and the ranks of a step.
namespace lockstep::ops {

/// total += term, in f32; but total = term if the optional i32[1] `restart` is not 0. With no term, it only clears the
/// total for a restart.
struct Accumulate {
  static constexpr std::string_view kName = "accumulate";
  enum Input { kTotal, kTerm, kRestart, kInputs };
  enum Output { kNewTotal };
  static constexpr std::array kAliases{updates(kNewTotal, kTotal)};

  Types infer(const InputTypes& in) const;
};

/// Accumulate, but to an i64 total with 32 bits after the point, so that the order of the terms does not matter. A term
/// whose magnitude is not below `limit` is left out, and sets the i64[1] `overflow`, which is 0 or 1, to 1.
struct AccumulateFixed {
  static constexpr std::string_view kName = "accumulate_fixed";
  /// The most that the terms' limits may add up to.
  static constexpr float kRange = 0x1p30F;
  enum Input { kTotal, kTerm, kRestart, kOverflow, kInputs };
  enum Output { kNewTotal, kNewOverflow };
  static constexpr std::array kAliases{updates(kNewTotal, kTotal), updates(kNewOverflow, kOverflow)};

  float limit = kRange;

  Types infer(const InputTypes& in) const;
};

/// sum = AccumulateFixed's total as f32, or NaN throughout if `overflow` is not 0.
struct FromFixed {
  static constexpr std::string_view kName = "from_fixed";
  enum Input { kSum, kTotal, kOverflow, kInputs };
  enum Output { kNewSum };
  static constexpr std::array kAliases{updates(kNewSum, kSum)};

  Types infer(const InputTypes& in) const;
};

/// Reduce-scatter and all-gather, the two halves of an all-reduce, cut a tensor into an equal share for each rank of
/// a group.
enum class Collective : std::uint8_t {
  kAllReduce,
  kReduceScatter,  ///< Only the rank's own share gets its sum, and the rest may change.
  kAllGather,      ///< Every rank gets each share from the rank that owns it.
};

/// Begins `collective` on an f32, bf16 or i64 bucket, in place. Nothing may touch it until its AllReduceWait.
struct AllReduceStart {
  static constexpr std::string_view kName = "all_reduce_start";
  enum Input { kBucket, kInputs };
  enum Output { kPending };
  static constexpr std::array kAliases{updates(kPending, kBucket)};

  Collective collective = Collective::kAllReduce;
  RankGroup group;

  Types infer(const InputTypes& in) const;
};

/// Waits for the oldest collective that has been started.
struct AllReduceWait {
  static constexpr std::string_view kName = "all_reduce_wait";
  enum Input { kPending, kInputs };
  enum Output { kSum };
  static constexpr std::array kAliases{updates(kSum, kPending)};

  Types infer(const InputTypes& in) const { return {in[kPending]}; }
};

}  // namespace lockstep::ops
