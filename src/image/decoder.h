#pragma once

#include <memory>
#include <string_view>

#include "image/deep_pixels.h"
#include "image/orientation.h"

namespace lockstep::image {

/// A file whose header has been read, and which is not visibly cut short. The file's bytes must outlive it.
class Decoder {
 public:
  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  /// As stored, before the orientation is applied.
  virtual Size size() const = 0;
  virtual Orientation orientation() const = 0;
  /// What the library holds while it decodes, besides the pixels that it gives.
  virtual int64_t working_bytes() const { return 0; }
  /// The same pixels as that part of the whole stored image. Call it at most once.
  virtual Pixels decode(const Box& box) = 0;

  /// If so, decode_deep() takes the place of decode(), and gives the whole stored image.
  virtual bool has_16_bits() const { return false; }
  virtual DeepPixels decode_deep();
};

/// Tells the format by content. Refuses other kinds of file, and an image that is too large.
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
