#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "lockstep/core/integer.h"

namespace lockstep {

/// How an image of any size becomes a model's input.
struct Preprocessing {
  enum class Resize : std::uint8_t {
    kCrop,      ///< Keeps the shape, and takes the centre. An odd margin is smaller at the top or left.
    kTimmCrop,  ///< The same, but half of an odd margin is rounded to even, as timm and torchvision do.
    kStretch,
    kAuto,  ///< A crop to a square, and else a stretch: transformers' processors can do no other crop.
  };
  std::vector<int64_t> size;  ///< Height and width.
  std::optional<int64_t> channels;
  Resize resize = Resize::kCrop;
  std::optional<double> crop_fraction;  ///< Of the resized image's sides.
  bool bicubic = false;
  std::optional<int64_t> white_level;  ///< Of 16-bit images.

  bool stretches() const { return resize == Resize::kStretch || (resize == Resize::kAuto && size[0] != size[1]); }

  /// How long a side is before it is cropped. A fraction that came from a division gives its denominator back.
  int64_t before_crop(int64_t side) const {
    return std::max<int64_t>(1, static_cast<int64_t>(static_cast<double>(side) / crop_fraction.value_or(1) + 1e-9));
  }
};

}  // namespace lockstep
