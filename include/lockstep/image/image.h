#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "lockstep/core/integer.h"

/// Decodes JPEG, PNG, WebP, BMP and TIFF images, detecting the format by content. The output is 8-bit RGB, turned
/// upright by the EXIF orientation.
namespace lockstep::image {

/// An image whose header exceeds these limits is refused before it is decoded.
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

/// Pillow's resampling filters of these names. Their support widens when downscaling, which antialiases.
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
  Size size;                 ///< The size after the EXIF orientation is applied.
  int64_t memory_bytes = 0;  ///< An upper bound on render()'s memory, for any view that does not enlarge the image.
  bool has_16_bits = false;
};

/// Reads an image's header without decoding pixels. `file` is the whole file. Refuses a file that is of an unsupported
/// format, too large or truncated. The message has no file name.
Header measure(std::span<const std::byte> file);

/// Renders `view` into `output`, u8[window height, window width, 3 or 1], decoding only what is needed. Refuses what
/// measure() does, and a damaged file, except a JPEG whose damage lies below the needed rows. Thread-safe.
void render(std::span<const std::byte> file, const View& view, std::span<std::byte> output);

/// Estimates a 16-bit image's white level as the maximum of the bit depth that its samples use, such as 4095 for 12
/// bits. Refuses what render() does.
int64_t white_level(std::span<const std::byte> file);

/// Like render(), from pixels that are already decoded, u8[height, width, 3].
void render_pixels(std::span<const std::byte> pixels, Size size, const View& view, std::span<std::byte> output);

}  // namespace lockstep::image
