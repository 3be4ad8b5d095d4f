#pragma once

#include <cmath>

#include "lockstep/core/integer.h"
#include "lockstep/core/portable.h"

namespace lockstep::formulas {

/// Keys' cubic convolution kernel, with the slope `a` at a distance of 1.
KERNEL_FN float cubic(float distance, float a) {
  const float d = distance < 0 ? -distance : distance;
  if (d < 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

/// The four taps by which PyTorch's bicubic interpolation makes element `target` of `to` from a line of `from`.
struct BicubicTaps {
  static constexpr int kCount = 4;

  KERNEL_FN BicubicTaps(int64_t target, int64_t from, int64_t to)
      : last(from - 1),
        centre((static_cast<float>(target) + 0.5F) * (static_cast<float>(from) / static_cast<float>(to)) - 0.5F),
        first(static_cast<int64_t>(floorf(centre)) - 1) {}

  /// A tap beyond an end of the line reads that end.
  KERNEL_FN int64_t source(int tap) const {
    const int64_t inside = first + tap < 0 ? 0 : first + tap;
    return inside > last ? last : inside;
  }
  KERNEL_FN float weight(int tap) const { return cubic(static_cast<float>(first + tap) - centre, -0.75F); }

  int64_t last;
  float centre;
  int64_t first;
};

}  // namespace lockstep::formulas
