#include <algorithm>
#include <array>
#include <vector>

#include "image/resize.h"

namespace lockstep::image {
namespace {

std::uint8_t to_level(std::int32_t sum) { return std::clamp((sum + (1 << (kWeightBits - 1))) >> kWeightBits, 0, 255); }

Pixels horizontal(const Pixels& input, const Taps& taps) {
  Pixels output({input.size().height, taps.outputs()});
  for (int64_t y = 0; y < input.size().height; ++y) {
    for (int64_t x = 0; x < taps.outputs(); ++x) {
      const std::uint8_t* pixel = input.row(y) + taps.first[x] * kChannels;
      std::array<std::int32_t, kChannels> sums{};
      for (const std::int32_t weight : std::span(taps.weights).subspan(x * taps.count, taps.count)) {
        sums = {sums[0] + weight * pixel[0], sums[1] + weight * pixel[1], sums[2] + weight * pixel[2]};
        pixel += kChannels;
      }
      std::ranges::transform(sums, output.row(y) + x * kChannels, to_level);
    }
  }
  return output;
}

Pixels vertical(const Pixels& input, const Taps& taps) {
  Pixels output({taps.outputs(), input.size().width});
  std::vector<std::int32_t> sums(input.size().width * kChannels);
  for (int64_t y = 0; y < taps.outputs(); ++y) {
    std::ranges::fill(sums, 0);
    for (int64_t tap = 0; tap < taps.count; ++tap) {
      const std::int32_t weight = taps.weights[y * taps.count + tap];
      const std::uint8_t* row = input.row(taps.first[y] + tap);
      for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += weight * row[i];
    }
    std::ranges::transform(sums, output.row(y), to_level);
  }
  return output;
}

}  // namespace

Passes portable_passes() { return {horizontal, vertical}; }

}  // namespace lockstep::image
