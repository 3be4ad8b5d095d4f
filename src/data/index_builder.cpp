#include "data/index_builder.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "data/image_index.h"
#include "lockstep/core/activity.h"
#include "lockstep/core/error.h"
#include "lockstep/core/log.h"
#include "lockstep/core/random.h"
#include "lockstep/core/units.h"

namespace lockstep {
namespace {

using namespace std::string_view_literals;

constexpr std::array kReadable{"jpg"sv, "jpeg"sv, "jpe"sv, "jfif"sv, "png"sv, "webp"sv, "bmp"sv, "tif"sv, "tiff"sv};
constexpr std::array kUnreadable{"heic"sv, "heif"sv, "hif"sv, "avif"sv, "jxl"sv, "jp2"sv, "gif"sv,
                                 "ppm"sv,  "pgm"sv,  "psd"sv, "svg"sv,  "dng"sv, "cr2"sv, "cr3"sv,
                                 "nef"sv,  "arw"sv,  "raf"sv, "orf"sv,  "rw2"sv};

/// These limits keep an index within the 2 GiB of a protobuf or MPI message.
constexpr int64_t kMaxImages = 25'000'000;
constexpr int64_t kMaxNameBytes = 1024 * kMebibyte;

constexpr double kSecondsBetweenLines = 5;

std::string extension_of(std::string_view name) {
  const std::size_t dot = name.rfind('.');
  return in_lower_case(std::string(dot == std::string_view::npos ? "" : name.substr(dot + 1)));
}

bool is_among(const auto& names, std::string_view name) { return std::ranges::find(names, name) != names.end(); }

}  // namespace

bool is_image_name(std::string_view name) {
  const std::string extension = extension_of(name);
  return is_among(kReadable, extension) || is_among(kUnreadable, extension);
}

messages::ImageIndex::Stamp stamp_of(const Path& path) {
  struct stat status {};  // Stays zero if the path is missing.
  stat(path.c_str(), &status);
  messages::ImageIndex::Stamp stamp;
  stamp.set_path(path.string());
  stamp.set_bytes(status.st_size);
  stamp.set_nanoseconds(status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec);
  return stamp;
}

bool IndexBuilder::accepts(std::string_view name, const Path& source) {
  const std::string extension = extension_of(name);
  if (is_among(kReadable, extension)) return true;
  LeftOut& kind = left_out_[is_among(kUnreadable, extension) ? extension : ""];
  if (kind.count++ == 0) kind.first = (source / name).string();
  return false;
}

void IndexBuilder::add(const Image& image) {
  if (index_.label_size() == kMaxImages || std::ssize(index_.names()) > kMaxNameBytes) {
    refuse("there are more than {} images, or {} of names; use fewer", format_count(kMaxImages),
           format_bytes(kMaxNameBytes));
  }
  index_.add_source(image.source);
  index_.add_offset(image.offset);
  index_.add_bytes(std::min(image.bytes, kMaxImageFileBytes + 1));
  index_.add_label(static_cast<std::int32_t>(image.label));
  index_.add_identity(image.identity != 0 ? image.identity : random_stream(0, image.name).draw(0, 0).word[0]);
  index_.add_name_end(index_.mutable_names()->append(image.name).size());

  activity::pulse();
  if (since_shown_.seconds() < kSecondsBetweenLines) return;
  log::info("indexing: {} so far, now in {}", count_of(index_.label_size(), "image"), index_.stamps().rbegin()->path());
  since_shown_.restart();
}

void IndexBuilder::name_class(int64_t label, const std::string& name) {
  while (index_.class_names_size() <= label) index_.add_class_names();
  index_.set_class_names(static_cast<int>(label), name);
}

void IndexBuilder::stamp(const Path& path) { *index_.add_stamps() = stamp_of(path); }

messages::ImageIndex IndexBuilder::finish() {
  for (const auto& [extension, kind] : left_out_) {
    if (extension.empty()) {
      warn(fmt::format("left out {} not named .jpg, .png, .webp, .bmp or .tif, such as {}",
                       count_of(kind.count, "file"), kind.first));
    } else {
      warn(
          fmt::format("left out {}, such as {}; convert each to JPEG, as with ImageMagick's `mogrify -format jpg FILE`",
                      count_of(kind.count, "." + extension + " image"), kind.first));
    }
  }
  return std::move(index_);
}

}  // namespace lockstep
