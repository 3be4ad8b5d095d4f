#include <png.h>

#include <array>
#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <new>

#include "image/decoder.h"

namespace lockstep::image {
namespace {

/// Deflate's best case is 258 bytes from 2 bits.
constexpr int64_t kMaxInflation = 1032;

struct Metadata {
  std::string_view exif;
  std::string_view xmp;
};

/// Scans all chunks for EXIF and XMP. Metadata may follow the pixels, which libpng would have to inflate to reach it.
Metadata find_metadata(std::string_view file) {
  constexpr std::size_t kSignature = 8;
  constexpr std::size_t kFraming = 12;  // The length and the type before a chunk's content, and a checksum after it.
  Metadata metadata;
  for (std::size_t at = kSignature; at + kFraming <= file.size();) {
    const std::size_t length = png_get_uint_32(reinterpret_cast<png_const_bytep>(&file[at]));
    const std::string_view type = file.substr(at + 4, 4);
    const std::string_view content = file.substr(at + 8, length);
    if (type == "IEND") return metadata;
    if (type == "eXIf") metadata.exif = content;
    if (type == "iTXt" && content.starts_with("XML:com.adobe.xmp")) metadata.xmp = content;
    at += kFraming + length;
  }
  refuse_cut_short();
}

struct Handles {
  png_structp png = nullptr;
  png_infop info = nullptr;

  Handles() = default;
  Handles(const Handles&) = delete;
  Handles& operator=(const Handles&) = delete;
  ~Handles() { png_destroy_read_struct(&png, &info, nullptr); }
};

class PngDecoder final : public Decoder, private Handles {
 public:
  explicit PngDecoder(std::string_view file) : unread_(file), metadata_(find_metadata(file)) {
    png = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, stop, [](png_structp, png_const_charp) {});
    info = png_create_info_struct(png);
    if (info == nullptr) throw std::bad_alloc();
    guarded([&] {
      png_set_read_fn(png, this, read);
      png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // open() applies our limits, with a clear message.
      // Skips gamma, colour profiles and text: none is used, and some inflate to megabytes.
      png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_read_info(png, info);
    });
  }

  Size size() const override { return {png_get_image_height(png, info), png_get_image_width(png, info)}; }

  Orientation orientation() const override { return read_orientation(metadata_.exif, metadata_.xmp); }

  int64_t working_bytes() const override {
    return (has_16_bits() ? 9 : has_alpha() ? 4 : 0) * size().height * size().width;
  }

  Pixels decode(const Box& box) override {
    refuse_unless_it_can_be_whole();
    const Size rows{box.size.height, size().width};
    const bool transparent = has_alpha();
    Pixels pixels = transparent ? room_for_alpha(rows) : Pixels(rows);
    guarded([&] {
      png_set_gray_to_rgb(png);
      read_rows(
          [&](int64_t y) { return y >= box.top && y < box.top + rows.height ? pixels.row(y - box.top) : nullptr; });
    });
    if (transparent) lay_on_white(pixels);
    pixels.crop({0, box.left, box.size});
    return pixels;
  }

  bool has_16_bits() const override { return png_get_bit_depth(png, info) == 16; }

  DeepPixels decode_deep() override {
    refuse_unless_it_can_be_whole();
    const bool is_rgb = (png_get_color_type(png, info) & PNG_COLOR_MASK_COLOR) != 0;
    DeepPixels pixels(size(), (is_rgb ? kChannels : 1) + (has_alpha() ? 1 : 0));
    guarded([&] {
      png_set_swap(png);
      read_rows([&](int64_t y) { return reinterpret_cast<png_bytep>(pixels.row(y)); });
    });
    return pixels;
  }

 private:
  void refuse_unless_it_can_be_whole() const {
    const int64_t bits = size().height * size().width * png_get_channels(png, info) * png_get_bit_depth(png, info);
    if (bits / 8 > kMaxInflation * std::ssize(unread_)) refuse_too_few_bytes();
  }

  /// Decodes row y into `place_of(y)`, which is null for a row that is not wanted. Every row is read, because damage
  /// may show only in the checksum after the last.
  template <class PlaceOfRow>
  void read_rows(const PlaceOfRow& place_of) {
    png_set_expand(png);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    for (int pass = 0; pass < passes; ++pass) {
      for (int64_t y = 0, height = size().height; y < height; ++y) png_read_row(png, place_of(y), nullptr);
    }
  }

  bool has_alpha() const {
    return (png_get_color_type(png, info) & PNG_COLOR_MASK_ALPHA) != 0 || png_get_valid(png, info, PNG_INFO_tRNS) != 0;
  }

  /// Runs `calls` of libpng, which reports errors by longjmp. So `calls` must not own anything with a destructor.
  template <class Calls>
  void guarded(const Calls& calls) {
    if (setjmp(png_jmpbuf(png)) != 0) refuse_damaged(message_.data());
    calls();
  }

  [[noreturn]] static void stop(png_structp png, png_const_charp message) {
    auto& kept = static_cast<PngDecoder*>(png_get_error_ptr(png))->message_;
    std::snprintf(kept.data(), kept.size(), "%s", message);
    png_longjmp(png, 1);
  }

  static void read(png_structp png, png_bytep destination, std::size_t count) {
    std::string_view& unread = static_cast<PngDecoder*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_error(png, "a chunk runs past the end");
    std::memcpy(destination, unread.data(), count);
    unread.remove_prefix(count);
  }

  std::string_view unread_;
  Metadata metadata_;
  std::array<char, 256> message_{};
};

}  // namespace

std::unique_ptr<Decoder> open_png(std::string_view file) { return std::make_unique<PngDecoder>(file); }

}  // namespace lockstep::image
