#include "image/deep_pixels.h"

#include <algorithm>
#include <array>
#include <bit>

namespace lockstep::image {

int64_t DeepPixels::white_level() const {
  const int64_t pixels = size_.height * size_.width;
  std::array<int64_t, 17> with_bits{};
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    const std::uint16_t* samples = &storage_[pixel * channels_];
    ++with_bits.at(std::bit_width(*std::max_element(samples, samples + colours())));
  }
  // Allow for a sensor's hot pixels: about one pixel in 10,000 may be clipped, and at least one if there are 100.
  int64_t spare = (pixels + 9'900) / 10'000;
  int bits = 16;
  for (; bits > 8 && with_bits.at(bits) <= spare; --bits) spare -= with_bits.at(bits);
  return (int64_t{1} << bits) - 1;
}

Pixels DeepPixels::narrow(const Box& box, int64_t white_level) const {
  const auto to_8_bits = [](std::uint32_t sample, std::uint32_t white) {
    return static_cast<std::uint8_t>((std::min(sample, white) * 255 + white / 2) / white);
  };
  const bool has_alpha = channels_ > colours();
  Pixels pixels = has_alpha ? room_for_alpha(box.size) : Pixels(box.size);
  for (int64_t y = 0; y < box.size.height; ++y) {
    const std::uint16_t* samples = &storage_[((box.top + y) * size_.width + box.left) * channels_];
    std::uint8_t* out = pixels.row(y);
    for (int64_t x = 0; x < box.size.width; ++x, samples += channels_) {
      for (int64_t channel = 0; channel < kChannels; ++channel) {
        *out++ = to_8_bits(samples[colours() == 1 ? 0 : channel], white_level);
      }
      if (has_alpha) *out++ = to_8_bits(samples[colours()], kFullWhiteLevel);
    }
  }
  if (has_alpha) lay_on_white(pixels);
  return pixels;
}

}  // namespace lockstep::image
