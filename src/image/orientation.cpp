#include "image/orientation.h"

#include <libexif/exif-data.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <new>
#include <optional>
#include <string>

namespace lockstep::image {
namespace {

/// The orientations for the EXIF tag's values 1 to 8.
constexpr std::array<Orientation, 8> kOrientations{{
    {},
    {.mirror_x = true},
    {.mirror_x = true, .mirror_y = true},
    {.mirror_y = true},
    {.transpose = true},
    {.mirror_y = true, .transpose = true},
    {.mirror_x = true, .mirror_y = true, .transpose = true},
    {.mirror_x = true, .transpose = true},
}};

std::optional<int64_t> exif_tag(std::string_view exif) {
  if (exif.empty()) return std::nullopt;
  std::string prefixed(exif.starts_with(kExifPrefix) ? "" : kExifPrefix);
  prefixed += exif;

  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(exif_data_new(), exif_data_unref);
  if (!data) throw std::bad_alloc();
  exif_data_unset_option(data.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);  // Or libexif adds and drops tags.
  exif_data_load_data(data.get(), reinterpret_cast<const unsigned char*>(prefixed.data()), prefixed.size());

  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->size < exif_format_get_size(entry->format)) return std::nullopt;
  const ExifByteOrder order = exif_data_get_byte_order(data.get());
  if (entry->format == EXIF_FORMAT_SHORT) return exif_get_short(entry->data, order);
  if (entry->format == EXIF_FORMAT_LONG) return exif_get_long(entry->data, order);
  return std::nullopt;
}

std::optional<int64_t> xmp_tag(std::string_view xmp) {
  for (const std::string_view opening : {"tiff:Orientation=\"", "tiff:Orientation>"}) {
    const std::size_t at = xmp.find(opening);
    if (at != std::string_view::npos && at + opening.size() < xmp.size()) return xmp[at + opening.size()] - '0';
  }
  return std::nullopt;
}

}  // namespace

Orientation orientation_of_tag(int64_t tag) {
  return tag >= 1 && tag <= std::ssize(kOrientations) ? kOrientations[tag - 1] : Orientation{};
}

Orientation read_orientation(std::string_view exif, std::string_view xmp) {
  std::optional<int64_t> tag = exif_tag(exif);
  if (!tag) tag = xmp_tag(xmp);
  return orientation_of_tag(tag.value_or(1));
}

Size upright_size(Size stored, Orientation orientation) {
  return orientation.transpose ? Size{stored.width, stored.height} : stored;
}

Box stored_box(const Box& upright, Size stored, Orientation orientation) {
  Box box = orientation.transpose ? Box{upright.left, upright.top, {upright.size.width, upright.size.height}} : upright;
  if (orientation.mirror_x) box.left = stored.width - box.left - box.size.width;
  if (orientation.mirror_y) box.top = stored.height - box.top - box.size.height;
  return box;
}

Pixels make_upright(Pixels stored, Orientation orientation) {
  if (orientation == Orientation{}) return stored;

  // The stored pixel that becomes the top left one, and the steps in bytes that go right and down from it.
  const Box corner = stored_box({.size = {1, 1}}, stored.size(), orientation);
  const std::uint8_t* origin = stored.row(corner.top) + corner.left * kChannels;
  int64_t right = orientation.mirror_x ? -kChannels : kChannels;
  int64_t down = orientation.mirror_y ? -stored.stride() : stored.stride();
  if (orientation.transpose) std::swap(right, down);

  // Copy in narrow strips, so that the stored rows that a transposition crosses stay in the cache.
  constexpr int64_t kStrip = 64;
  Pixels upright(upright_size(stored.size(), orientation));
  const auto [height, width] = upright.size();
  for (int64_t left = 0; left < width; left += kStrip) {
    for (int64_t y = 0; y < height; ++y) {
      std::uint8_t* row = upright.row(y);
      for (int64_t x = left; x < std::min(left + kStrip, width); ++x) {
        std::memcpy(row + x * kChannels, origin + y * down + x * right, kChannels);
      }
    }
  }
  return upright;
}

}  // namespace lockstep::image
