#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "lockstep/core/integer.h"

/// Photos: JPEG, PNG, WebP, BMP and TIFF, told apart by content. All come out upright, by their EXIF orientation, as
/// 8-bit RGB.
namespace lockstep::image {

/// A larger image is refused from its header.
constexpr int64_t kMaxPixels = 128'000'000;
constexpr int64_t kMaxSide = 1'000'000;
/// The highest value of a 16-bit sample.
constexpr int64_t kFullWhiteLevel = 65535;

struct Size {
  int64_t height = 0;
  int64_t width = 0;

  bool operator==(const Size&) const = default;
};

struct Box {
  int64_t top = 0;
  int64_t left = 0;
  Size size;

  bool operator==(const Box&) const = default;
};

/// Pillow's filters of these names, which widen as the image shrinks.
enum class Filter : std::uint8_t { kBilinear, kBicubic };

/// Pillow's image.crop(crop).resize(resized, filter).crop(window), then mirrored if `flip`. `crop` lies within the
/// image. `window` may reach beyond the resized image, where it is black. With `grey`, convert("L") comes first.
struct View {
  Box crop;
  Size resized;
  Box window;
  Filter filter = Filter::kBilinear;
  bool flip = false;
  bool grey = false;
  int64_t white_level = kFullWhiteLevel;  ///< The value of a 16-bit sample that becomes 255.
};

struct Header {
  Size size;                 ///< Upright.
  int64_t memory_bytes = 0;  ///< A bound on what render() takes for any view that does not enlarge the image.
  bool has_16_bits = false;
};

/// Decodes no pixels. `file` is the whole file. Refuses, with the cause but no file name,
/// one that is of another kind, too large or cut short.
Header measure(std::span<const std::byte> file);

/// Fills `output`, u8[window height, window width, 3 or 1], decoding no more than that needs. Refuses like measure(),
/// and a file that is damaged, though not a JPEG whose damage lies below the rows needed. Any thread may call it.
void render(std::span<const std::byte> file, const View& view, std::span<std::byte> output);

/// For an image of 16 bits: the highest value of the fewest bits that hold its colours, such as 4095. Refuses like
/// render().
int64_t white_level(std::span<const std::byte> file);

/// Like render(), from pixels that are already decoded, u8[height, width, 3].
void render_pixels(std::span<const std::byte> pixels, Size size, const View& view, std::span<std::byte> output);

}  // namespace lockstep::image
