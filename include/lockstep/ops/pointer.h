#pragma once

#include "lockstep/graph/op.h"

namespace lockstep::ops {

/// The logits [N, T, T] with which each node of a graph points at another (Vinyals et al. 2015): node i's query times
/// node j's key, both [N, T, D], plus i's `loyalty` [N, T, 1] if j is its `previous` choice, i32[N, T]. Where `edges`
/// f32[N, T, T] has 0 at [j, i], the logit is kNoEdge.
struct Point {
  static constexpr std::string_view kName = "point";
  static constexpr float kNoEdge = -0x1p30F;
  enum Input { kQueries, kKeys, kLoyalty, kPrevious, kEdges, kInputs };
  enum Output { kLogits };

  Types infer(const InputTypes& in) const;
  void differentiate(Backward& backward) const;
};

struct PointGrad {
  static constexpr std::string_view kName = "point_grad";
  enum Input { kQueries, kKeys, kLoyalty, kPrevious, kEdges, kDlogits, kInputs };
  enum Output { kDqueries, kDkeys, kDloyalty };

  Types infer(const InputTypes& in) const { return {in[kQueries], in[kKeys], in[kLoyalty]}; }
};

}  // namespace lockstep::ops
