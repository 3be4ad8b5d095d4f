#pragma once

#include "image/pixels.h"

namespace lockstep::image {

/// A 16-bit image, u16[height, width, channels]: grey or RGB, plus alpha if there are 2 or 4 channels. The memory
/// starts uninitialised.
class DeepPixels {
 public:
  DeepPixels(Size size, int64_t channels)
      : size_(size),
        channels_(channels),
        storage_(std::make_unique_for_overwrite<Samples>(size.height * size.width * channels)) {}

  std::uint16_t* row(int64_t y) { return storage_.get() + y * size_.width * channels_; }

  int64_t white_level() const;
  /// Converts `box` to 8 bits, mapping `white_level` and above to 255, and composites any alpha over white.
  Pixels narrow(const Box& box, int64_t white_level) const;

 private:
  using Samples = std::uint16_t[];  // NOLINT(modernize-avoid-c-arrays): a vector would fill its elements.

  int64_t colours() const { return channels_ < kChannels ? 1 : kChannels; }

  Size size_;
  int64_t channels_;
  std::unique_ptr<Samples> storage_;
};

}  // namespace lockstep::image
