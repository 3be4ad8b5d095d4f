#include "image/taps.h"

#include <algorithm>
#include <cmath>

namespace lockstep::image {
namespace {

double radius_of(Filter filter) { return filter == Filter::kBilinear ? 1 : 2; }

double response(Filter filter, double distance) {
  if (distance >= radius_of(filter)) return 0;
  if (filter == Filter::kBilinear) return 1 - distance;
  // Keys' cubic with a = -1/2.
  if (distance < 1) return (1.5 * distance - 2.5) * distance * distance + 1;
  return -0.5 * (((distance - 5) * distance + 8) * distance - 4);
}

/// The inputs [begin, end) under the filter of one output. Pixel i covers [i, i + 1).
struct Footprint {
  double centre;
  int64_t begin;
  int64_t end;
};

}  // namespace

Taps make_taps(Filter filter, int64_t inputs, int64_t resized, int64_t start, int64_t outputs, bool flip) {
  const double scale = static_cast<double>(inputs) / static_cast<double>(resized);
  const double widening = std::max(scale, 1.0);
  const double reach = radius_of(filter) * widening;

  Taps taps;
  std::vector<Footprint> footprints(outputs);
  for (int64_t i = 0; i < outputs; ++i) {
    const double centre = (static_cast<double>(start + i) + 0.5) * scale;
    const auto nearest_edge = [&](double at) { return std::clamp<int64_t>(std::floor(at + 0.5), 0, inputs); };
    footprints[i] = {centre, nearest_edge(centre - reach), nearest_edge(centre + reach)};
    taps.count = std::max(taps.count, footprints[i].end - footprints[i].begin);
  }
  taps.offset = footprints.front().begin;
  taps.extent = footprints.back().end - taps.offset;
  if (flip) std::ranges::reverse(footprints);

  taps.first.resize(outputs);
  taps.weights.resize(outputs * taps.count);
  std::vector<double> responses(taps.count);
  for (int64_t i = 0; i < outputs; ++i) {
    const auto [centre, begin, end] = footprints[i];
    double total = 0;
    for (int64_t at = begin; at < end; ++at) {
      responses[at - begin] = response(filter, std::abs((static_cast<double>(at) - centre + 0.5) * (1 / widening)));
      total += responses[at - begin];
    }
    // Pad a short footprint with zero weights: at the back, or in front where it would run past the last input.
    taps.first[i] = std::min(begin - taps.offset, taps.extent - taps.count);
    std::int32_t* weights = &taps.weights[i * taps.count + begin - taps.offset - taps.first[i]];
    for (int64_t tap = 0; tap < end - begin; ++tap) {
      weights[tap] = std::lround(responses[tap] / total * (1 << kWeightBits));
    }
  }
  return taps;
}

}  // namespace lockstep::image
