#pragma once

#include "image/pixels.h"
#include "image/taps.h"

namespace lockstep::image {

/// The two passes of a resize, for one instruction set. They sum integers, so all instruction sets give the same bytes.
struct Passes {
  /// [height, taps.extent, 3] -> [height, taps.outputs(), 3]
  Pixels (*horizontal)(const Pixels& input, const Taps& taps);
  /// [taps.extent, width, 3] -> [taps.outputs(), width, 3]
  Pixels (*vertical)(const Pixels& input, const Taps& taps);
};

Passes portable_passes();
/// The fastest implementation that this CPU supports.
Passes fastest_passes();

}  // namespace lockstep::image
