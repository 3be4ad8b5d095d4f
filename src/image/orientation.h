#pragma once

#include <string_view>

#include "image/pixels.h"

namespace lockstep::image {

/// What makes a stored image upright: first the mirrors, along the stored axes, and then the transposition.
struct Orientation {
  bool mirror_x = false;
  bool mirror_y = false;
  bool transpose = false;

  bool operator==(const Orientation&) const = default;
};

/// What precedes the EXIF data in a JPEG, and sometimes in the other formats.
constexpr std::string_view kExifPrefix{"Exif\0\0", 6};

/// For a value of the Orientation tag of EXIF and TIFF. One that is out of range turns nothing.
Orientation orientation_of_tag(int64_t tag);

/// By EXIF's Orientation tag or, where there is none, by XMP's copy of it. Either may be empty or malformed.
Orientation read_orientation(std::string_view exif, std::string_view xmp);

Size upright_size(Size stored, Orientation orientation);
/// Where a box of the upright image lies in the stored one.
Box stored_box(const Box& upright, Size stored, Orientation orientation);
Pixels make_upright(Pixels stored, Orientation orientation);

}  // namespace lockstep::image
