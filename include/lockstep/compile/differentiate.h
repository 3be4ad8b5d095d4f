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
std::vector<std::vector<Value>> differentiate(Graph& graph, std::span<const GradientSeed> seeds,
                                              std::span<const Value> sources);

}  // namespace lockstep
