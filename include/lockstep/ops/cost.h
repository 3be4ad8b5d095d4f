#pragma once

#include "lockstep/graph/op.h"

namespace lockstep::ops {

/// What one call of an op asks of a device.
struct Cost {
  /// The arithmetic of convolutions, matrix products and attention, with a multiply-add as two; 0 for all other ops.
  /// Attention counts only the keys that a query sees, and not the scores that its backward pass computes again.
  double flops = 0;
  int64_t bytes = 0;  ///< The least memory traffic with which the op can be computed.
};

Cost cost_of(const Op& op, const Types& inputs, const Types& outputs);

}  // namespace lockstep::ops
