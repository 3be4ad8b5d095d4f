#pragma once

#include <cstdint>
#include <memory>

#include "lockstep/image/image.h"

namespace lockstep::image {

constexpr int64_t kChannels = 3;

/// An RGB image, u8[height, width, 3]. The memory starts uninitialised, so rows that a corrupt header claims but the
/// file lacks never become resident.
class Pixels {
 public:
  /// Vector code may read and write this many bytes past the end of any row.
  static constexpr int64_t kSlack = 32;

  explicit Pixels(Size size)
      : size_(size),
        stride_(size.width * kChannels + kSlack),
        storage_(std::make_unique_for_overwrite<Bytes>(size.height * stride_)),
        origin_(storage_.get()) {}

  Size size() const { return size_; }
  int64_t stride() const { return stride_; }
  std::uint8_t* row(int64_t y) { return origin_ + y * stride_; }
  const std::uint8_t* row(int64_t y) const { return origin_ + y * stride_; }

  /// Narrows the image to a part of itself, without copying.
  void crop(const Box& box) {
    origin_ = row(box.top) + box.left * kChannels;
    size_ = box.size;
  }

 private:
  using Bytes = std::uint8_t[];  // NOLINT(modernize-avoid-c-arrays): a vector would fill its elements.

  Size size_;
  int64_t stride_;
  std::unique_ptr<Bytes> storage_;
  std::uint8_t* origin_;
};

/// The part that both boxes cover. Its size is zero if there is none.
Box overlap(const Box& a, const Box& b);

/// Allocates Pixels whose rows have room for a fourth channel, to decode RGBA into.
Pixels room_for_alpha(Size size);
/// Composites the RGBA rows of room_for_alpha() over white, in place, leaving RGB.
void lay_on_white(Pixels& pixels);

/// ITU-R 601's weights in 16-bit fixed point, as Pillow has them.
inline std::uint8_t luma(const std::uint8_t* rgb) {
  return static_cast<std::uint8_t>((19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + 32768) >> 16);
}

/// Puts each pixel's luma in all three channels.
void make_grey(Pixels& pixels);

/// Fills a canvas of `size`, whose rows are `stride` bytes apart, with the grey level `ground`, and draws `picture`
/// with its top left corner at (`top`, `left`), clipped to the canvas.
void paste(const Pixels& picture, int64_t top, int64_t left, Size size, std::uint8_t ground, std::uint8_t* canvas,
           int64_t stride);

}  // namespace lockstep::image
