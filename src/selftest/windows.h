#pragma once

#include <vector>

#include "lockstep/ops/window.h"

namespace lockstep::selftest {

/// A place in a window that lies over the image, not over its padding.
struct Tap {
  int64_t place;  ///< row * size + column
  int64_t pixel;  ///< Counted over all of the input's [N, H, W].
};

/// The taps of an output pixel, counted over [N, H', W'], in order of place.
inline std::vector<Tap> taps_of(int64_t pixel, const ops::Window& window, const Shape& input, const Shape& output) {
  const int64_t sample = pixel / (output[1] * output[2]);
  const int64_t top = pixel / output[2] % output[1] * window.stride - window.padding;
  const int64_t left = pixel % output[2] * window.stride - window.padding;
  std::vector<Tap> taps;
  for (int64_t place = 0; place < int64_t{window.size} * window.size; ++place) {
    const int64_t row = top + place / window.size;
    const int64_t column = left + place % window.size;
    if (row < 0 || row >= input[1] || column < 0 || column >= input[2]) continue;
    taps.push_back({place, (sample * input[1] + row) * input[2] + column});
  }
  return taps;
}

}  // namespace lockstep::selftest
