#pragma once

#include "lockstep/graph/graph.h"

namespace lockstep {

/// Collectives end in the order in which they start. So this pass moves each wait up to the first wait for a younger
/// collective, and other passes may place their waits without regard to each other.
void wait_in_order(Graph& graph);

/// Turns every collective into a view of its input, so that the graph involves no other rank.
void drop_collectives(Graph& graph);

}  // namespace lockstep
