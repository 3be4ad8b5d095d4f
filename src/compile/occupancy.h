#pragma once

#include <map>
#include <vector>

#include "lockstep/core/integer.h"

namespace lockstep {

/// From `begin` up to, but not including, `end`.
struct Interval {
  int64_t begin;
  int64_t end;
};

/// Which bytes of an arena are taken at which times, as a segment tree over the times whose nodes hold merged runs of
/// bytes. A search thus skips all the activations that a forward pass has stacked up in one step.
class Occupancy {
 public:
  explicit Occupancy(int64_t times) : times_(times), nodes_(4 * times) {}

  /// Takes `bytes` at the lowest offset that is free throughout `life`, and returns that offset.
  int64_t take_lowest(Interval life, int64_t bytes);

 private:
  /// Runs that neither overlap nor touch: the end of each, by its beginning.
  using Runs = std::map<int64_t, int64_t>;

  struct TreeNode {
    Runs throughout;  ///< Taken for all of the node's times, but not for all of its parent's.
    Runs ever;        ///< The runs that are taken at any of the node's times: its own, and those of all nodes below.
  };

  /// Calls visit(node, covered) from `node` down, and stops at the nodes that are covered: whose times all lie in
  /// `life`.
  template <class Visit>
  void descend(std::size_t node, Interval times, Interval life, const Visit& visit);

  int64_t times_;
  std::vector<TreeNode> nodes_;  // The root is 1, and the children of n are 2n and 2n + 1.
};

}  // namespace lockstep
