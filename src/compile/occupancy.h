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

/// Which bytes of an arena are taken at which times. It is a segment tree over the times, whose nodes hold merged runs
/// of bytes. So a search steps over all the activations that a forward pass has stacked up at once, and not one by one.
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
    Runs ever;        ///< Those, and the same of all nodes below.
  };

  /// Calls visit(node, whether `life` has all of its times) from `node` down to the nodes of which it has.
  template <class Visit>
  void descend(std::size_t node, Interval times, Interval life, const Visit& visit);

  int64_t times_;
  std::vector<TreeNode> nodes_;  // The root is 1, and the children of n are 2n and 2n + 1.
};

}  // namespace lockstep
