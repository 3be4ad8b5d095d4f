#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "lockstep/core/integer.h"

namespace lockstep {

/// How an image of any size becomes a model's input.
struct Preprocessing {
  enum class Resize : std::uint8_t {
    kCrop,      ///< Keeps the aspect ratio and crops the centre. An odd margin is smaller at the top or left.
    kTimmCrop,  ///< Like kCrop, but half of an odd margin is rounded to even, as in timm and torchvision.
    kStretch,
    kAuto,  ///< Crops if `size` is square, else stretches: transformers' processors only crop squares.
  };
  std::vector<int64_t> size;       ///< Height and width.
  std::vector<int64_t> eval_size;  ///< Replaces `size` outside training, unless it is empty.
  std::optional<int64_t> channels;
  Resize resize = Resize::kCrop;
  std::optional<double> crop_fraction;  ///< The fraction of each resized side that the crop keeps.
  bool bicubic = false;
  std::optional<int64_t> white_level;  ///< The value that means white in 16-bit images.

  Preprocessing for_evaluation() const {
    Preprocessing other = *this;
    if (!eval_size.empty()) other.size = eval_size;
    return other;
  }

  bool stretches() const { return resize == Resize::kStretch || (resize == Resize::kAuto && size[0] != size[1]); }

  /// A side's length before cropping. The epsilon makes a fraction such as 224/256 give exactly 256.
  int64_t before_crop(int64_t side) const {
    return std::max<int64_t>(1, static_cast<int64_t>(static_cast<double>(side) / crop_fraction.value_or(1) + 1e-9));
  }
};

}  // namespace lockstep
