#pragma once

#include "lockstep/data/dataset.h"

namespace lockstep {

/// The input of a graph to be searched is f32[nodes, width()], and its labels are each node's parent. A node that is
/// padding has a row of zeros. These are the first columns of a row's parts.
struct SearchColumns {
  static constexpr int64_t kFeatures =
      GraphSearcher::kNodeFeatures;  ///< The node's position, from 0 to 1, and whether it is the source.

  /// 1 for each neighbour, and for the node itself.
  static constexpr int64_t kEdges = kFeatures;
  /// The two hints after so many levels of the search, one-hot: whether it is reached, and its parent so far.
  int64_t reached(int64_t level) const { return kEdges + nodes + level * (2 + nodes); }
  int64_t parent(int64_t level) const { return reached(level) + 2; }

  int64_t width() const { return reached(levels + 1); }

  int64_t nodes;
  int64_t levels;  ///< With 0, the hints tell only which node is the source.
};

}  // namespace lockstep
