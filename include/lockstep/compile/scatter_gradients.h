#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "lockstep/compile/step_sums.h"

/// The passes for gradients whose sums are not whole f32 tensors, since they are sharded or in bf16.
namespace lockstep {

/// A matrix's gradient in one micro-batch.
struct MatrixGradient {
  const State* parameter = nullptr;
  NamedSum summand;
};

/// Declares each gradient's sum with its parameter's share and type, side by side, and sorts `gradients` into the order
/// in which they are complete. Returns the states in that order.
std::vector<const State*> declare_matrix_sums(const Graph& graph, StateTable& states,
                                              std::vector<MatrixGradient>& gradients);

struct ScatterOptions {
  bool in_bf16 = false;      ///< Whether the gradients are sent in bf16.
  bool accumulates = false;  ///< Whether several micro-batches add to the sums. See kRestartSums.
  /// For sums in bf16: the seed of their rounding, and an i64 whose first element differs between micro-batches.
  std::uint64_t seed = 0;
  Value position;
};

/// The pass that reduce-scatters each gradient as soon as it is complete, while the backward pass goes on, and adds
/// this rank's share to its sum. The whole gradients of at most two blocks exist at once. Run fuse() and then
/// wait_in_order() afterwards.
void scatter_gradients(Graph& graph, const StateTable& states, std::span<const MatrixGradient> gradients,
                       const ScatterOptions& options);

/// In place of summing them, reduces each gradient to the norms of its blocks of elements, and returns those.
std::vector<Value> condense_gradients(Graph& graph, std::span<const MatrixGradient> gradients);

}  // namespace lockstep
