#pragma once

#include <span>

#include "lockstep/graph/graph.h"

namespace lockstep {

/// Removes the nodes that no update in place, no value with a home and none of `results` depends on.
void prune(Graph& graph, std::span<const Value> results = {});

/// Folds each Add into the node that produces one of its terms, where that op takes an addend and nothing else reads
/// the term; or else into the sum's only reader, where that op takes a summand. This covers residual connections in
/// both passes, and saves a trip through memory for each.
void fuse(Graph& graph, std::span<const Value> results = {});

}  // namespace lockstep
