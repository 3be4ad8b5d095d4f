#pragma once

#include <span>
#include <string>
#include <vector>

#include "lockstep/graph/graph.h"
#include "lockstep/graph/state.h"

/// The passes that sum gradients, losses and statistics over micro-batches.
namespace lockstep {

/// An i32[1] that the host sets to 1 for a rank's first micro-batch of a step, and to 0 for the others.
inline const std::string kRestartSums = "step.restart";

struct NamedSum {
  std::string name;          ///< The name of the state that holds the total.
  std::vector<Value> terms;  ///< f32, of one shape. At least one.
};

/// Declares a kSum state for each summand, side by side in the order in which they are complete, and adds each term to
/// it right after the node that produces the term. Returns the states in that order.
///
/// Where possible, the producing node writes into the state itself: with the total as its addend, or over the total if
/// the graph runs only once a step (`only_turn`). That saves a launch, and two trips through memory.
std::vector<const State*> accumulate(Graph& graph, StateTable& states, std::vector<NamedSum> summands,
                                     bool only_turn = false);

/// An i64[1] that the host sets to 0 before a step. It is summed with the totals in fixed point.
inline const std::string kSumsOverflow = "step.overflow";

/// Like accumulate(), but into i64 states, with kSumsOverflow after them, so that the totals have the same bits however
/// the step's `micro_batches` are shared out. The summands' own states are left to add_float_sums().
std::vector<const State*> accumulate_in_fixed_point(Graph& graph, StateTable& states, std::vector<NamedSum> summands,
                                                    int64_t micro_batches);

/// Declares the f32 states for what accumulate_in_fixed_point() has returned, and appends the nodes that fill them.
std::vector<const State*> add_float_sums(Graph& graph, StateTable& states, std::span<const State* const> fixed);

/// One tensor that spans neighbouring states.
StateRef span_of(std::span<const State* const> states);

}  // namespace lockstep
