#pragma once

#include <span>

#include "lockstep/graph/graph.h"

namespace lockstep {

/// Removes every node that is not needed by `results`, by an update in place, or by a value that is stored in a state.
void prune(Graph& graph, std::span<const Value> results = {});

/// Unpacks a quantized weight anew for each node that reads it, so that it is not kept from the forward pass to the
/// backward pass. Run prune() afterwards.
void unpack_at_each_use(Graph& graph);

/// Folds each Add into the node that produces one of its terms, where that op takes an addend and nothing else reads
/// the term; or else into the sum's only reader, where that op takes a summand. This covers residual connections in
/// both passes, and saves a trip through memory for each.
void fuse(Graph& graph, std::span<const Value> results = {});

}  // namespace lockstep
