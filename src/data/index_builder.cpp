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

void IndexBuilder::add(Image image, const std::optional<std::vector<std::string>>& labels) {
  index_.set_has_named_labels(true);
  if (!labels) return static_cast<void>(unlabelled_.emplace_back(image, image.name));
  is_multi_label_ |= labels->size() != 1;
  image.label = labels->empty() ? kNoLabel : label_named(labels->front());
  for (const std::string& name : *labels) index_.add_labels(label_named(name));
  index_.add_labels_end(index_.labels_size());
  add(image);
}

void IndexBuilder::declare_classes(const std::vector<std::string>& names) {
  index_.set_has_class_order(true);
  for (const std::string& name : names) label_named(name);
}

std::int32_t IndexBuilder::label_named(const std::string& name) {
  constexpr int kMostNamedClasses = 100'000;
  const auto [entry, is_new] = labels_by_name_.try_emplace(name, index_.class_names_size());
  if (is_new) index_.add_class_names(name);
  if (entry->second == kMostNamedClasses)
    refuse("there are over {} labels; check data.label", format_count(kMostNamedClasses));
  return entry->second;
}

void IndexBuilder::finish_named_labels() {
  if (index_.labels_end_size() != index_.label_size())
    refuse("some samples have their label in a .cls, and others in a .json; give all the same kind");
  if (!index_.has_class_order())
    refuse_doubtful_classes({index_.class_names().begin(), index_.class_names().end()}, config_.label_columns);
  if (labels_by_name_.contains("-1") && !index_.has_class_order() &&
      std::ranges::count(config_.class_names, "-1") == 0) {
    refuse(
        R"(a label is -1, which often marks an image that has none; blank it, or if it is a class, list it as "-1" in model.class_names)");
  }
  if (is_multi_label_) {
    for (auto& [image, name] : unlabelled_) {
      image.name = name;
      add(image, std::vector<std::string>{});
    }
    return;
  }
  index_.clear_labels();
  index_.clear_labels_end();
  if (unlabelled_.empty()) return;
  const std::string blank = fmt::format("{} with no label, such as {:.200}", count_of(std::ssize(unlabelled_), "image"),
                                        unlabelled_.front().second);
  if (index_.label().empty()) refuse("there are only {}; check data.label, or use `lockstep predict`", blank);
  warn("left out " + blank);
}

void IndexBuilder::name_class(int64_t label, const std::string& name) {
  while (index_.class_names_size() <= label) index_.add_class_names();
  index_.set_class_names(static_cast<int>(label), name);
}

void IndexBuilder::stamp(const Path& path) { *index_.add_stamps() = stamp_of(path); }

messages::ImageIndex IndexBuilder::finish() {
  if (index_.has_named_labels()) finish_named_labels();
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
