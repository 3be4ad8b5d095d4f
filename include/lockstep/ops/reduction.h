#pragma once

#include <array>

#include "lockstep/graph/op.h"

/// Sums over the micro-batches and the ranks of a step.
namespace lockstep::ops {

/// total += term, in f32; but total = term if the optional i32[1] `restart` is not 0.
struct Accumulate {
  static constexpr std::string_view kName = "accumulate";
  enum Input { kTotal, kTerm, kRestart, kInputs };
  enum Output { kNewTotal };
  static constexpr std::array kAliases{updates(kNewTotal, kTotal)};

  Types infer(const InputTypes& in) const;
};

/// Begins to sum an f32 bucket over all ranks, in place. Nothing may touch the bucket until its AllReduceWait.
struct AllReduceStart {
  static constexpr std::string_view kName = "all_reduce_start";
  enum Input { kBucket, kInputs };
  enum Output { kPending };
  static constexpr std::array kAliases{updates(kPending, kBucket)};

  Types infer(const InputTypes& in) const { return {in.expect(kBucket, "the bucket", f32(in[kBucket].shape))}; }
};

/// Waits come in the order of their starts.
struct AllReduceWait {
  static constexpr std::string_view kName = "all_reduce_wait";
  enum Input { kPending, kInputs };
  enum Output { kSum };
  static constexpr std::array kAliases{updates(kSum, kPending)};

  Types infer(const InputTypes& in) const { return {in[kPending]}; }
};

}  // namespace lockstep::ops
