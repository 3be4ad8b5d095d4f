#pragma once

#include <string_view>

#include "image/pixels.h"

namespace lockstep::image {

/// The transform that makes a stored image upright: first mirror along the stored axes, then transpose.
struct Orientation {
  bool mirror_x = false;
  bool mirror_y = false;
  bool transpose = false;

  bool operator==(const Orientation&) const = default;
};

/// The prefix of the EXIF data in a JPEG, and sometimes in the other formats.
constexpr std::string_view kExifPrefix{"Exif\0\0", 6};

/// Converts a value of the Orientation tag of EXIF and TIFF. A value that is out of range gives the identity.
Orientation orientation_of_tag(int64_t tag);

/// Reads EXIF's Orientation tag or, if there is none, XMP's copy of it. Either input may be empty or malformed.
Orientation read_orientation(std::string_view exif, std::string_view xmp);

Size upright_size(Size stored, Orientation orientation);
/// Maps a box of the upright image to the stored image.
Box stored_box(const Box& upright, Size stored, Orientation orientation);
Pixels make_upright(Pixels stored, Orientation orientation);

}  // namespace lockstep::image
