#pragma once

#include <functional>
#include <span>
#include <string>

#include "lockstep/graph/graph.h"

namespace lockstep {

struct Rewrites {
  /// The rewrites that save a card passes over memory. They change results only by rounding.
  bool fusions = false;
  /// Whether the linear layer at a path is to multiply in fp8. Empty: none is.
  std::function<bool(const std::string& path)> in_fp8;
};

/// Rewrites a forward and backward pass into faster ops. The `kept` values remain, and other results may not.
void rewrite_for_speed(Graph& graph, std::span<const Value> kept, const Rewrites& rewrites);

}  // namespace lockstep
