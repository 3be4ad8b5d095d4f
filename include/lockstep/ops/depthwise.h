#pragma once

#include "lockstep/graph/op.h"

namespace lockstep::ops {

/// x [N, H, W, C], filters [size * size, C], bias f32[C] (optional) -> [N, H, W, C]. Each channel is cross-correlated
/// with a filter of its own, with zero padding and a stride of 1. The size is odd.
struct Depthwise {
  static constexpr std::string_view kName = "depthwise";
  enum Input { kX, kFilters, kBias, kInputs };
  enum Output { kY };

  int size = 1;
  bool flipped = false;  ///< The filters are turned by 180 degrees, which makes the op its own gradient.

  Types infer(const InputTypes& in) const;
  void differentiate(Backward& backward) const;
};

/// -> f32[N, size * size * C]: each sample's share of the filters' gradient.
struct DepthwiseGradFilters {
  static constexpr std::string_view kName = "depthwise_grad_filters";
  enum Input { kDy, kX, kInputs };
  enum Output { kShares };

  int size = 1;

  Types infer(const InputTypes& in) const;
};

}  // namespace lockstep::ops
