#pragma once

#include <cstdint>
#include <vector>

#include "lockstep/image/image.h"

namespace lockstep::image {

/// Pillow's precision. It leaves an i32 room for a u8 pixel, a sign and the overshoot of a bicubic filter.
constexpr int kWeightBits = 22;

/// Resizing along one axis. Each output is a weighted sum of `count` consecutive inputs.
struct Taps {
  /// The inputs that the outputs depend on are `extent` from `offset` on.
  int64_t offset = 0;
  int64_t extent = 0;
  int64_t count = 0;
  std::vector<int64_t> first;         ///< [outputs], from `offset`; first + count <= extent
  std::vector<std::int32_t> weights;  ///< [outputs, count], in fixed point

  int64_t outputs() const { return std::ssize(first); }
};

/// For `outputs` of the `resized` pixels that `inputs` become, from `start` on, in reverse order if `flip`.
Taps make_taps(Filter filter, int64_t inputs, int64_t resized, int64_t start, int64_t outputs, bool flip);

}  // namespace lockstep::image
