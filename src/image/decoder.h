#pragma once

#include <memory>
#include <string_view>

#include "image/deep_pixels.h"
#include "image/orientation.h"

namespace lockstep::image {

/// Decodes one image file, whose header has been read and which is not visibly truncated. The file's bytes must outlive
/// the decoder.
class Decoder {
 public:
  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  /// The size as stored, before the orientation is applied.
  virtual Size size() const = 0;
  virtual Orientation orientation() const = 0;
  /// The memory that decoding needs besides the returned pixels.
  virtual int64_t working_bytes() const { return 0; }
  /// Decodes `box` of the stored image, with the same result as cropping a full decode. Call it at most once.
  virtual Pixels decode(const Box& box) = 0;

  /// A 16-bit image is decoded by decode_deep(), which returns the whole stored image, in place of decode().
  virtual bool has_16_bits() const { return false; }
  virtual DeepPixels decode_deep();
};

/// Detects the format by content. Refuses an unsupported format, and an image that is too large.
std::unique_ptr<Decoder> open(std::string_view file);

std::unique_ptr<Decoder> open_bmp(std::string_view file);
std::unique_ptr<Decoder> open_jpeg(std::string_view file);
std::unique_ptr<Decoder> open_png(std::string_view file);
std::unique_ptr<Decoder> open_tiff(std::string_view file);
std::unique_ptr<Decoder> open_webp(std::string_view file);

[[noreturn]] void refuse_cut_short();
[[noreturn]] void refuse_too_few_bytes();
[[noreturn]] void refuse_damaged(std::string_view detail);

}  // namespace lockstep::image
