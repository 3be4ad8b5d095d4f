#pragma once

#include "lockstep/config/config.h"
#include "lockstep/graph/scope.h"

namespace lockstep::models {

struct Graphs {
  Value features;  ///< [N, nodes, F]
  Value edges;     ///< f32[N, nodes, nodes]: 1 between neighbours, and from a node to itself.
};

/// Where a search of a graph stands, as logits or one-hot rows.
struct Hints {
  Value reached;  ///< [N, nodes, 2]
  Value parents;  ///< [N, nodes, nodes]
};

/// One step of a search: a Transformer block that attends along the edges, and a head for each hint. It reads only the
/// largest column of each hint and keeps no state, so running on after the search is over does no harm. Every call has
/// the same weights.
Hints graph_transformer_step(const Scope& scope, const Graphs& graphs, const Hints& hints,
                             const GraphTransformerConfig& config);

}  // namespace lockstep::models
