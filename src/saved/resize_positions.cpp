#include "saved/resize_positions.h"

#include <algorithm>
#include <numeric>

#include "lockstep/formulas/bicubic.h"

namespace lockstep {
namespace {

/// The weight of each of `from` elements in element `target` of `to`.
std::vector<float> weights_along_line(int64_t target, int64_t from, int64_t to, bool antialiases) {
  using formulas::BicubicTaps;
  const BicubicTaps taps(target, from, to);
  std::vector<float> weights(from);
  if (!antialiases) {
    for (int tap = 0; tap < BicubicTaps::kCount; ++tap) weights[taps.source(tap)] += taps.weight(tap);
    return weights;
  }
  const float stretch = std::max(1.0F, static_cast<float>(from) / static_cast<float>(to));
  for (int64_t source = 0; source < from; ++source)
    weights[source] = formulas::cubic((static_cast<float>(source) - taps.centre) / stretch, -0.5F);
  const float total = std::accumulate(weights.begin(), weights.end(), 0.0F);
  for (float& weight : weights) weight /= total;
  return weights;
}

/// [outer, from, inner] -> [outer, to, inner]
std::vector<float> resize_axis(std::span<const float> values, int64_t from, int64_t to, int64_t inner,
                               bool antialiases) {
  const int64_t outer = std::ssize(values) / (from * inner);
  std::vector<float> resized(outer * to * inner);
  for (int64_t line = 0; line < outer * to; ++line) {
    const std::vector<float> weights = weights_along_line(line % to, from, to, antialiases);
    for (int64_t source = 0; source < from; ++source) {
      for (int64_t at = 0; at < inner && weights[source] != 0; ++at)
        resized[line * inner + at] += weights[source] * values[(line / to * from + source) * inner + at];
    }
  }
  return resized;
}

}  // namespace

std::vector<float> resize_positions(std::span<const float> table, const Traits::PatchGrid& from,
                                    const Traits::PatchGrid& to, bool antialiases) {
  const int64_t width = std::ssize(table) / (1 + from.rows * from.columns);
  std::vector<float> resized = resize_axis(table.subspan(width), from.columns, to.columns, width, antialiases);
  resized = resize_axis(resized, from.rows, to.rows, to.columns * width, antialiases);
  resized.insert(resized.begin(), table.begin(), table.begin() + width);
  return resized;
}

}  // namespace lockstep
