#include "data/image_catalogue.h"

#include "data/image_table.h"
#include "lockstep/core/activity.h"
#include "lockstep/core/error.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/formats/checksum.h"
#include "lockstep/formats/tfrecord.h"

namespace lockstep {

ImageCatalogue::ImageCatalogue(const ImageFilesConfig& config, std::vector<Path> sources, messages::ImageIndex index)
    : format_(config.format),
      sources_(std::move(sources)),
      index_(std::move(index)),
      stamps_(format_ == Format::kFolder || format_ == Format::kTable ? size() : 0) {
  if (std::ranges::max(index_.source()) >= sources_.size()) {
    refuse("{} and the like are fewer here than on the first host; copy the same files to every host",
           sources_.front().string());
  }
  check_some_files();
  if (format_ == Format::kTable && !config.index_cache) refuse_large_copies();
  for (int image = 0; image < size(); ++image) {
    const std::uint32_t source = index_.source(image);
    if (is_photo(image) || shards_.contains(source)) continue;
    shards_.emplace(source,
                    format_ == Format::kTable ? unpack_images(sources_[source], config) : File::open(sources_[source]));
  }
}

std::string ImageCatalogue::describe(int image) const {
  if (is_photo(image)) return file(image).string();
  if (format_ != Format::kTfRecord) return fmt::format("{}: {}", file(image).string(), name(image));
  return fmt::format("{}: the record at byte {}", file(image).string(), index_.offset(image));
}

std::vector<std::int32_t> ImageCatalogue::labels(int image) const {
  if (index_.labels_end().empty()) return {index_.label(image)};
  const auto first = index_.labels().begin();
  return {first + (image == 0 ? 0 : index_.labels_end(image - 1)), first + index_.labels_end(image)};
}

std::optional<std::string> ImageCatalogue::read_bytes(int image) const {
  if (is_photo(image)) return read_photo(image);
  if (index_.bytes(image) > kMaxImageFileBytes) return {};
  std::string bytes(index_.bytes(image), '\0');
  shards_.at(index_.source(image)).read(index_.offset(image), std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

std::string ImageCatalogue::unwrap(std::string bytes) const {
  return format_ == Format::kTfRecord ? std::string(parse_image_example(bytes).encoded.value_or("")) : std::move(bytes);
}

std::string ImageCatalogue::read_middle(int image) const {
  const int64_t bytes = std::min<int64_t>(4096, index_.bytes(image));
  const int64_t start = (index_.bytes(image) - bytes) / 2;
  if (is_photo(image)) return File::open(file(image)).read_text(start, bytes);
  std::string middle(bytes, '\0');
  shards_.at(index_.source(image)).read(index_.offset(image) + start, std::as_writable_bytes(std::span(middle)));
  return middle;
}

std::string ImageCatalogue::name(int image) const {
  const std::size_t start = image == 0 ? 0 : index_.name_end(image - 1);
  return index_.names().substr(start, index_.name_end(image) - start);
}

// Without a cache each rank makes a copy of its own, and TMPDIR may be in memory.
void ImageCatalogue::refuse_large_copies() const {
  constexpr int64_t kMostBytes = 4096 * kMebibyte;
  int64_t bytes = 0;
  for (int image = 0; image < size(); ++image) bytes += is_photo(image) ? 0 : index_.bytes(image);
  if (bytes <= kMostBytes) return;
  refuse(
      "{} and the like hold {} of images, which must be unpacked; name a folder with that much room in "
      "data.index_cache",
      sources_.front().string(), format_bytes(bytes));
}

bool ImageCatalogue::is_photo(int image) const {
  return format_ == Format::kFolder || index_.offset(image) == kNotEmbedded;
}

Path ImageCatalogue::file(int image) const {
  const Path& source = sources_[index_.source(image)];
  if (!is_photo(image)) return source;
  return (format_ == Format::kFolder ? source : source.parent_path()) / name(image);
}

// A photo's label comes from its folder or its row, so a photo that has been replaced or repaired can still be trained
// on.
std::optional<std::string> ImageCatalogue::read_photo(int image) const {
  try {
    const File photo = File::open(file(image));
    const File::Stamp stamp = photo.stamp();
    const std::uint32_t hash = crc32_of(fmt::format("{} {}", stamp.bytes, stamp.nanoseconds)) | 1U;
    const std::uint32_t before = stamps_[image].exchange(hash);
    if (before != 0 ? before != hash : stamp.bytes != index_.bytes(image) && stamp.bytes <= kMaxImageFileBytes) {
      log::unmuted_warning_line(photo.path().string() + " has changed since it was indexed, and is read as it is now");
    }
    return stamp.bytes > kMaxImageFileBytes ? std::nullopt : std::optional(photo.read_text(0, stamp.bytes));
  } catch (const Error& error) {
    fail("{}; mend the cause and start the same command again", error.what());
  }
}

void ImageCatalogue::check_some_files() const {
  constexpr int kChecks = 64;
  for (int image = size() - 1; image >= 0; image -= 1 + size() / kChecks) {
    activity::pulse();
    std::error_code error;
    const auto bytes = static_cast<int64_t>(std::filesystem::file_size(file(image), error));
    if (!error && (is_photo(image) || format_ == Format::kTable || bytes >= index_.offset(image) + index_.bytes(image)))
      continue;
    refuse("{} is in the first rank's index, but here it is {}; copy the same files to every host",
           file(image).string(), error ? "out of reach: " + error.message() : "shorter");
  }
}

}  // namespace lockstep
