// The edits that move pixels.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <vector>

#include "lockstep/image/edits.h"

namespace lockstep::image {
namespace {

/// A pixel's channels. Pillow interpolates in f64 and rounds down, so any other arithmetic would change some bytes.
using Channels [[gnu::vector_size(4 * sizeof(double))]] = double;
using WholeChannels [[gnu::vector_size(4 * sizeof(int))]] = int;
using ByteChannels [[gnu::vector_size(4)]] = std::uint8_t;

/// A copy of an image with four bytes for each pixel, whose edges are repeated so that no tap needs a check.
class FramedImage {
 public:
  explicit FramedImage(const Canvas& canvas) : stride_(canvas.size.width + 2 * kFrame) {
    const auto [height, width] = canvas.size;
    pixels_.resize((height + 2 * kFrame) * stride_);
    std::vector<std::uint8_t> row(canvas.row_bytes() + sizeof(ByteChannels));
    for (int64_t y = -kFrame; y < height + kFrame; ++y) {
      std::ranges::copy(canvas.row(std::clamp<int64_t>(y, 0, height - 1)), row.begin());
      ByteChannels* copy = &pixels_[(y + kFrame) * stride_ + kFrame];
      for (int64_t x = -kFrame; x < width + kFrame; ++x)
        std::memcpy(copy + x, &row[std::clamp<int64_t>(x, 0, width - 1) * canvas.channels], sizeof(ByteChannels));
    }
  }

  const ByteChannels* at(int64_t y, int64_t x) const { return &pixels_[(y + kFrame) * stride_ + x + kFrame]; }

 private:
  static constexpr int64_t kFrame = 2;

  int64_t stride_;
  std::vector<ByteChannels> pixels_;
};

/// Interpolates between taps[kTaps / 2 - 1] and the next tap, and leaves the result in taps[0].
template <int kTaps>
[[gnu::always_inline]] inline void interpolate(Channels* taps, double fraction) {
  if constexpr (kTaps == 2) {
    taps[0] += (taps[1] - taps[0]) * fraction;
  } else {
    // Keys' cubic with a slope of -1, by Horner's rule.
    const Channels linear = taps[2] - taps[0];
    const Channels square = 2 * (taps[0] - taps[1]) + taps[2] - taps[3];
    const Channels cube = taps[1] - taps[0] - taps[2] + taps[3];
    taps[0] = taps[1] + fraction * (linear + fraction * (square + fraction * cube));
  }
}

template <int kTaps>
[[gnu::always_inline]] inline void warp_row(const FramedImage& source, Size size, const Affine& affine, int64_t y,
                                            ByteChannels* row) {
  const double down = static_cast<double>(y) + 0.5;
  for (int64_t x = 0; x < size.width; ++x) {
    const double across = static_cast<double>(x) + 0.5;
    const double from_x = affine.xx * across + affine.xy * down + affine.x0;
    const double from_y = affine.yx * across + affine.yy * down + affine.y0;
    if (from_x < 0 || from_x >= static_cast<double>(size.width) || from_y < 0 ||
        from_y >= static_cast<double>(size.height))
      continue;
    const double left = std::floor(from_x - 0.5);
    const double top = std::floor(from_y - 0.5);
    Channels lines[kTaps];  // NOLINT(modernize-avoid-c-arrays): a template would drop the vector's attribute.
#pragma GCC unroll 4
    for (int line = 0; line < kTaps; ++line) {
      const ByteChannels* first =
          source.at(static_cast<int64_t>(top) + line + 1 - kTaps / 2, static_cast<int64_t>(left) + 1 - kTaps / 2);
      Channels taps[kTaps];  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 4
      for (int tap = 0; tap < kTaps; ++tap) {
        const WholeChannels whole{first[tap][0], first[tap][1], first[tap][2], first[tap][3]};
        taps[tap] = Channels{static_cast<double>(whole[0]), static_cast<double>(whole[1]),
                             static_cast<double>(whole[2]), static_cast<double>(whole[3])};
      }
      interpolate<kTaps>(taps, from_x - 0.5 - left);
      lines[line] = taps[0];
    }
    interpolate<kTaps>(lines, from_y - 0.5 - top);
    WholeChannels levels = __builtin_convertvector(lines[0], WholeChannels);
    levels = levels < 0 ? 0 : levels;
    row[x] = __builtin_convertvector(levels > 255 ? 255 : levels, ByteChannels);
  }
}

/// Leaves the pixels that show nothing of the source as they are.
#ifdef __x86_64__
[[gnu::target_clones("avx2", "default")]]
#endif
void warp_row(const FramedImage& source, Size size, const Affine& affine, Filter filter, int64_t y, ByteChannels* row) {
  filter == Filter::kBicubic ? warp_row<4>(source, size, affine, y, row) : warp_row<2>(source, size, affine, y, row);
}

}  // namespace

void flip_vertically(const Canvas& canvas) {
  for (int64_t y = 0; y < canvas.size.height / 2; ++y)
    std::ranges::swap_ranges(canvas.row(y), canvas.row(canvas.size.height - 1 - y));
}

Affine Affine::rotation(Size size, double degrees) {
  const double angle = -(degrees < 0 ? degrees + 360 : degrees) * (std::numbers::pi / 180);
  // Rounded to 15 places, a quarter turn is exact.
  const auto rounded = [](double value) { return static_cast<double>(std::round(value * 1e15L)) / 1e15; };
  const double cosine = rounded(std::cos(angle));
  const double sine = rounded(std::sin(angle));
  const double x = static_cast<double>(size.width) / 2;
  const double y = static_cast<double>(size.height) / 2;
  return {.xx = cosine,
          .xy = sine,
          .x0 = x - (cosine * x + sine * y),
          .yx = -sine,
          .yy = cosine,
          .y0 = y + (sine * x - cosine * y)};
}

void warp(const Canvas& canvas, const Affine& affine, Filter filter, const Colour& fill) {
  const FramedImage source(canvas);
  std::vector<ByteChannels> row(canvas.size.width);
  std::vector<std::uint8_t> packed(canvas.row_bytes() + sizeof(ByteChannels));
  for (int64_t y = 0; y < canvas.size.height; ++y) {
    std::ranges::fill(row, ByteChannels{fill[0], fill[1], fill[2], fill[3]});
    warp_row(source, canvas.size, affine, filter, y, row.data());
    for (int64_t x = 0; x < canvas.size.width; ++x)
      std::memcpy(&packed[x * canvas.channels], &row[x], sizeof(ByteChannels));
    std::copy_n(packed.begin(), canvas.row_bytes(), canvas.row(y).begin());
  }
}

}  // namespace lockstep::image
