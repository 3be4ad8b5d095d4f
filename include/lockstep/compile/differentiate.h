#pragma once

#include <span>
#include <vector>

#include "lockstep/graph/graph.h"

namespace lockstep {

/// Where the backward pass starts: a value and the loss's gradient with respect to it.
struct GradientSeed {
  Value value;
  Value gradient;
};

/// Appends the backward pass to the graph. For each of `sources`, returns the terms that add up to its gradient: one
/// for each use, left apart so that each can be accumulated as soon as it exists. Prune the graph afterwards.
///
/// Each of the `replayed` segments runs again just before its gradients. The values in `read_late` are replaced by
/// their copies from that second run, so that pruning drops a first run which nothing else needs.
/// The values in `watched` are replaced by their gradients, or by Value{} if they have none.
std::vector<std::vector<Value>> differentiate(Graph& graph, std::span<const GradientSeed> seeds,
                                              std::span<const Value> sources, std::span<const Segment> replayed = {},
                                              std::span<Value* const> read_late = {}, std::span<Value> watched = {});

}  // namespace lockstep
