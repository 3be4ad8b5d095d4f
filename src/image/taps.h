#pragma once

#include <cstdint>
#include <vector>

#include "lockstep/image/image.h"

namespace lockstep::image {

/// Pillow's fixed-point precision. An i32 then has room for a u8 pixel, a sign and the overshoot of a bicubic filter.
constexpr int kWeightBits = 22;

/// The filter weights for resizing along one axis. Each output is a weighted sum of `count` consecutive inputs.
struct Taps {
  /// The outputs depend only on the inputs in [offset, offset + extent).
  int64_t offset = 0;
  int64_t extent = 0;
  int64_t count = 0;
  std::vector<int64_t> first;         ///< [outputs], each one's first input, from `offset`; first + count <= extent
  std::vector<std::int32_t> weights;  ///< [outputs, count], in fixed point

  int64_t outputs() const { return std::ssize(first); }
};

/// Computes the taps for resizing `inputs` pixels to `resized`. They cover the output pixels [start, start + outputs),
/// in reverse order if `flip`.
Taps make_taps(Filter filter, int64_t inputs, int64_t resized, int64_t start, int64_t outputs, bool flip);

}  // namespace lockstep::image
