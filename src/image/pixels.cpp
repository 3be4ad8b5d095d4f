#include "image/pixels.h"

#include <algorithm>
#include <cstring>

namespace lockstep::image {

Box overlap(const Box& a, const Box& b) {
  const int64_t top = std::max(a.top, b.top);
  const int64_t left = std::max(a.left, b.left);
  const int64_t bottom = std::min(a.top + a.size.height, b.top + b.size.height);
  const int64_t right = std::min(a.left + a.size.width, b.left + b.size.width);
  return top < bottom && left < right ? Box{top, left, {bottom - top, right - left}} : Box{};
}

Pixels room_for_alpha(Size size) {
  Pixels pixels({size.height, ceil_div(size.width * (kChannels + 1), kChannels)});
  pixels.crop({.size = size});
  return pixels;
}

void lay_on_white(Pixels& pixels) {
  for (int64_t y = 0; y < pixels.size().height; ++y) {
    std::uint8_t* row = pixels.row(y);
    for (int64_t x = 0; x < pixels.size().width; ++x) {
      const std::uint8_t* rgba = row + x * (kChannels + 1);
      const int alpha = rgba[kChannels];
      for (int channel = 0; channel < kChannels; ++channel) {
        row[x * kChannels + channel] = (rgba[channel] * alpha + 255 * (255 - alpha) + 127) / 255;
      }
    }
  }
}

void make_grey(Pixels& pixels) {
  for (int64_t y = 0; y < pixels.size().height; ++y) {
    for (int64_t x = 0; x < pixels.size().width; ++x) {
      std::uint8_t* rgb = pixels.row(y) + x * kChannels;
      std::memset(rgb, luma(rgb), kChannels);
    }
  }
}

void paste(const Pixels& picture, int64_t top, int64_t left, Size size, std::uint8_t ground, std::uint8_t* canvas,
           int64_t stride) {
  const Box covered = overlap({top, left, picture.size()}, {.size = size});
  if (covered.size != size) {
    for (int64_t y = 0; y < size.height; ++y) std::memset(canvas + y * stride, ground, size.width * kChannels);
  }
  for (int64_t y = covered.top; y < covered.top + covered.size.height; ++y) {
    std::memcpy(canvas + y * stride + covered.left * kChannels,
                picture.row(y - top) + (covered.left - left) * kChannels, covered.size.width * kChannels);
  }
}

}  // namespace lockstep::image
