// Decodes uncompressed Windows bitmaps. Debian and conda-forge have no BMP-only library in common.

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "image/decoder.h"
#include "lockstep/core/error.h"

namespace lockstep::image {
namespace {

class BmpDecoder final : public Decoder {
 public:
  explicit BmpDecoder(std::string_view file) : file_(file) {
    enum Compression { kNone = 0, kMasks = 3 };
    constexpr int64_t kFileHeader = 14;
    constexpr int64_t kLeastInfoHeader = 40;
    const int64_t info_bytes = number(kFileHeader, 4);
    const int64_t compression = number(30, 4);
    if (info_bytes < kLeastInfoHeader || (compression != kNone && compression != kMasks)) {
      refuse(
          "it is a compressed or OS/2 BMP, which Lockstep does not read; convert it with ImageMagick's `mogrify "
          "-format png`");
    }
    const int64_t height = static_cast<std::int32_t>(number(22, 4));
    size_ = {std::abs(height), static_cast<std::int32_t>(number(18, 4))};
    is_bottom_up_ = height > 0;
    bits_ = number(28, 2);
    if (size_.height < 1 || size_.width < 1) refuse_damaged("it has no pixels");
    if (std::ranges::count(std::array{1, 4, 8, 16, 24, 32}, bits_) == 0) refuse_damaged("its depth is none of BMP's");
    first_row_ = number(10, 4);
    stride_ = ceil_div(size_.width * bits_, 32) * 4;
    if ((std::ssize(file) - first_row_) / stride_ < size_.height) refuse_cut_short();

    if (bits_ <= 8) {
      const int64_t stated = number(46, 4);
      palette_.resize(int64_t{1} << bits_);
      const int64_t colours = stated > 0 ? std::min(stated, std::ssize(palette_)) : std::ssize(palette_);
      for (int64_t colour = 0; colour < colours; ++colour)
        palette_[colour] = number(kFileHeader + info_bytes + 4 * colour, 3);
    } else if (compression == kMasks) {
      // The colour masks follow the 40-byte header. Longer headers add an alpha mask.
      const int count = info_bytes >= kLeastInfoHeader + 16 ? 4 : 3;
      for (int index = 0; index < count; ++index)
        masks_[index] = number(kFileHeader + kLeastInfoHeader + 4 * int64_t{index}, 4);
    } else if (bits_ == 16) {
      masks_ = {0x7C00, 0x03E0, 0x001F, 0};
    }
  }

  Size size() const override { return size_; }
  Orientation orientation() const override { return {}; }
  int64_t working_bytes() const override { return 4 * size_.height * size_.width; }

  Pixels decode(const Box& box) override {
    const bool has_alpha = masks_[kChannels] != 0;
    Pixels pixels = has_alpha ? room_for_alpha(box.size) : Pixels(box.size);
    for (int64_t y = box.top; y < box.top + box.size.height; ++y) {
      const int64_t row = first_row_ + (is_bottom_up_ ? size_.height - 1 - y : y) * stride_;
      std::uint8_t* out = pixels.row(y - box.top);
      for (int64_t x = box.left; x < box.left + box.size.width; ++x) {
        const std::uint32_t pixel = pixel_at(row, x);
        for (int channel = 0; channel < kChannels + (has_alpha ? 1 : 0); ++channel)
          *out++ = level_of(pixel, masks_[channel]);
      }
    }
    if (has_alpha) lay_on_white(pixels);
    return pixels;
  }

 private:
  /// Reads a little-endian unsigned integer.
  std::uint32_t number(int64_t offset, int64_t bytes) const {
    if (offset + bytes > std::ssize(file_)) refuse_cut_short();
    std::uint32_t value = 0;
    for (int64_t at = offset + bytes; at-- > offset;) value = value << 8U | static_cast<std::uint8_t>(file_[at]);
    return value;
  }

  std::uint32_t pixel_at(int64_t row, int64_t x) const {
    if (palette_.empty()) return number(row + x * bits_ / 8, bits_ / 8);
    const auto shift = static_cast<std::uint32_t>(8 - bits_ - x * bits_ % 8);  // The leftmost pixel has the high bits.
    return palette_[number(row + x * bits_ / 8, 1) >> shift & (palette_.size() - 1)];
  }

  static std::uint8_t level_of(std::uint32_t pixel, std::uint32_t mask) {
    if (mask == 0) return 0;
    const auto shift = static_cast<std::uint32_t>(std::countr_zero(mask));
    const std::uint64_t level = (pixel & mask) >> shift;
    return mask >> shift == 255 ? level : level * 255 / (mask >> shift);
  }

  std::string_view file_;
  Size size_;
  bool is_bottom_up_ = true;
  int64_t bits_ = 0;
  int64_t first_row_ = 0;
  int64_t stride_ = 0;
  std::vector<std::uint32_t> palette_;
  std::array<std::uint32_t, 4> masks_{0xFF0000, 0x00FF00, 0x0000FF, 0};  // Red, green, blue and alpha.
};

}  // namespace

std::unique_ptr<Decoder> open_bmp(std::string_view file) { return std::make_unique<BmpDecoder>(file); }

}  // namespace lockstep::image
