#pragma once

#include <span>

#include "lockstep/graph/graph.h"
#include "lockstep/graph/state.h"
#include "lockstep/ops/reduction.h"

/// The pass that sums a step's totals over the ranks while the backward pass goes on.
namespace lockstep {

/// Cuts a flat tensor into gradient buckets, at multiples of `unit` elements. The last has `least_bytes`, because no
/// backward work is left to overlap its all-reduce. Each one before it is twice as large as the next, up to
/// `most_bytes`.
std::vector<StateRef> cut_into_buckets(const StateRef& whole, int64_t unit, int64_t least_bytes, int64_t most_bytes);

struct GradientBucket {
  StateRef span;
  RankGroup group;
  bool in_bf16 = false;  ///< Whether the bucket is sent in bf16.
};

/// Starts each bucket's all-reduce, in order, after the last node that writes into it, and waits for all at the end.
/// The buckets' offsets must rise. Run wait_in_order() afterwards.
void reduce_buckets(Graph& graph, std::span<const GradientBucket> buckets);

}  // namespace lockstep
