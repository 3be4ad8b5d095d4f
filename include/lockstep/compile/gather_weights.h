#pragma once

#include <cstdint>

#include "lockstep/graph/graph.h"
#include "lockstep/graph/state.h"

namespace lockstep {

/// Where a program finds its sharded weights whole.
enum class Gathering : std::uint8_t {
  kIntoArena,  ///< They are gathered for each block's forward pass and again for its backward pass, and then freed.
  kIntoState,  ///< They are gathered once, into kWorking states.
  kDone,       ///< An earlier program of the step has gathered them into those states.
};

/// The pass that replaces each ShardedRef. A block's weights travel while the block before it computes. Run it after
/// prune(), since every use counts, and before wait_in_order().
void gather_weights(Graph& graph, StateTable& states, Gathering gathering);

}  // namespace lockstep
