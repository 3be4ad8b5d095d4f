#pragma once

#include "image/pixels.h"
#include "image/taps.h"

namespace lockstep::image {

/// The two passes of a resize, for one instruction set. Their sums are exact, so all sets give the same bytes.
struct Passes {
  /// [height, taps.extent, 3] -> [height, taps.outputs(), 3]
  Pixels (*horizontal)(const Pixels& input, const Taps& taps);
  /// [taps.extent, width, 3] -> [taps.outputs(), width, 3]
  Pixels (*vertical)(const Pixels& input, const Taps& taps);
};

Passes portable_passes();
/// The fastest that this CPU runs.
Passes fastest_passes();

}  // namespace lockstep::image
