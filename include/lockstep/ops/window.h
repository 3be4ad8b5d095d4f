#pragma once

#include "lockstep/core/shape.h"

namespace lockstep::ops {

/// A square window that slides over the height and width of an [N, H, W, C] tensor.
struct Window {
  int size = 1;
  int stride = 1;
  int padding = 0;

  /// [N, H, W, C] -> [N, H', W', channels].
  Shape slide(const Shape& input, int64_t channels) const;
};

}  // namespace lockstep::ops
