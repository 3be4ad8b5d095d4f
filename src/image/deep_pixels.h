#pragma once

#include "image/pixels.h"

namespace lockstep::image {

/// u16[height, width, channels]: grey or RGB, and then alpha if the channels are 2 or 4. It starts uninitialised.
class DeepPixels {
 public:
  DeepPixels(Size size, int64_t channels)
      : size_(size),
        channels_(channels),
        storage_(std::make_unique_for_overwrite<Samples>(size.height * size.width * channels)) {}

  std::uint16_t* row(int64_t y) { return storage_.get() + y * size_.width * channels_; }

  int64_t white_level() const;
  /// A part in 8 bits, with `white_level` and above as 255, laid on white.
  Pixels narrow(const Box& box, int64_t white_level) const;

 private:
  using Samples = std::uint16_t[];  // NOLINT(modernize-avoid-c-arrays): a vector would fill its elements.

  int64_t colours() const { return channels_ < kChannels ? 1 : kChannels; }

  Size size_;
  int64_t channels_;
  std::unique_ptr<Samples> storage_;
};

}  // namespace lockstep::image
