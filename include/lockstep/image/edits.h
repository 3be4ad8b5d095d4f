#pragma once

#include <array>
#include <string>

#include "lockstep/image/image.h"

/// Edits of a decoded image, in place. Each gives the bytes of the Pillow function that it names.
namespace lockstep::image {

/// u8[height, width, channels]. The edits of colours need 1 or 3 channels, and the others at most 4.
struct Canvas {
  Canvas(std::span<std::byte> pixels, Size size)
      : bytes(reinterpret_cast<std::uint8_t*>(pixels.data()), pixels.size()),
        size(size),
        channels(std::ssize(pixels) / (size.height * size.width)) {}

  int64_t row_bytes() const { return size.width * channels; }
  std::span<std::uint8_t> row(int64_t y) const { return bytes.subspan(y * row_bytes(), row_bytes()); }

  std::span<std::uint8_t> bytes;
  Size size;
  int64_t channels;
};

/// Those of ImageOps.
void autocontrast(const Canvas& canvas);
void equalize(const Canvas& canvas);
void posterize(const Canvas& canvas, int bits);
/// Inverts the values from `threshold` on.
void solarize(const Canvas& canvas, double threshold);
/// timm's SolarizeAdd: adds `amount` to the values below 128.
void brighten_shadows(const Canvas& canvas, int amount);

/// ImageEnhance's Brightness, Contrast, Color and Sharpness. A factor of 1 changes nothing.
void adjust_brightness(const Canvas& canvas, double factor);
void adjust_contrast(const Canvas& canvas, double factor);
void adjust_saturation(const Canvas& canvas, double factor);
void adjust_sharpness(const Canvas& canvas, double factor);
/// torchvision's adjust_hue: turns the hue by this share of the circle, from -0.5 to 0.5.
void adjust_hue(const Canvas& canvas, double turn);

void flip_vertically(const Canvas& canvas);

/// The output's point (x, y) shows the input's point (xx x + xy y + x0, yx x + yy y + y0).
struct Affine {
  /// Counter-clockwise about the centre, as Image.rotate turns.
  static Affine rotation(Size size, double degrees);

  double xx = 1;
  double xy = 0;
  double x0 = 0;
  double yx = 0;
  double yy = 1;
  double y0 = 0;
};

using Colour = std::array<std::uint8_t, 4>;

/// Image.transform. What lies beyond the input gets the colour `fill`.
void warp(const Canvas& canvas, const Affine& affine, Filter filter, const Colour& fill);

/// The image as a JPEG file, reduced until no side exceeds `longest_side`.
std::string jpeg_thumbnail(const Canvas& canvas, int64_t longest_side);

}  // namespace lockstep::image
