#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/data/decoding_memory.h"
#include "lockstep/image/image.h"

namespace lockstep {

/// Facts from a small sample of a set of photos. Reading all of them would take as long as an epoch.
struct ImageSurvey {
  std::vector<image::Size> sizes;
  /// Set if some images are 16-bit: the largest value of the bit depth that they really use, such as 4095.
  std::optional<int64_t> white_level;

  /// The size that all images share, or else a square of the median shorter side. Empty if there are no images, or if a
  /// side exceeds `longest_side`.
  std::optional<image::Size> common_size(int64_t longest_side) const;
};

/// Examines a fixed choice of up to 256 of `count` images, or fewer if they are large. `read` returns an encoded image.
/// Unreadable images are skipped. Registers the images' needs with `memory`.
ImageSurvey survey_images(int64_t count, const std::function<std::string(int64_t)>& read, bool finds_white_level,
                          DecodingMemory& memory);

}  // namespace lockstep
