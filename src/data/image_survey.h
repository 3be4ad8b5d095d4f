#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/data/decoding_memory.h"
#include "lockstep/image/image.h"

namespace lockstep {

/// What a sample of a set of photos shows. Reading all of them would take as long as an epoch.
struct ImageSurvey {
  std::vector<image::Size> sizes;
  /// If some have 16 bits: the highest value of the fewest bits that hold their samples, such as 4095.
  std::optional<int64_t> white_level;

  /// Their one size, or else a square of the median shorter side. Empty if there are none, or a side is longer.
  std::optional<image::Size> common_size(int64_t longest_side) const;
};

/// Looks at up to 256 of `count` images, and at fewer large ones, always the same. `read` gives an encoded image. One
/// that cannot be read is passed over. `memory` learns what they need.
ImageSurvey survey_images(int64_t count, const std::function<std::string(int64_t)>& read, bool finds_white_level,
                          DecodingMemory& memory);

}  // namespace lockstep
