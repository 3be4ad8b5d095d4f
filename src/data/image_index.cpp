#include "data/image_index.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "data/index_builder.h"
#include "lockstep/core/activity.h"
#include "lockstep/core/error.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/formats/checksum.h"
#include "lockstep/formats/file.h"

namespace lockstep {
namespace {

using Format = ImageFilesConfig::Format;
using messages::ImageIndex;

/// Increase this whenever the same files would give a different index.
constexpr int kIndexVersion = 3;

std::string checksum_of(std::string_view text) { return fmt::format("{:08x}", crc32_of(text)); }

/// Returns the `folders` that lie within one of the `roots`, as paths that start with that root.
std::set<Path> find_within(const std::vector<Path>& roots, const std::vector<Path>& folders) {
  std::set<Path> inner;
  for (const Path& root : roots) {
    for (const Path& folder : folders) {
      std::error_code shown_when_read;
      // The root or the folder may be reached through a symlink.
      for (const Path& way :
           {folder.lexically_relative(root), std::filesystem::relative(folder, root, shown_when_read)}) {
        if (!way.empty() && way != "." && *way.begin() != "..") inner.insert(root / way);
      }
    }
  }
  return inner;
}

ImageIndex search(const ImageFilesConfig& config, const std::vector<Path>& sources, const std::set<Path>& left_out) {
  const Format format = config.format;
  IndexBuilder builder(config);
  if (format == Format::kFolder) {
    index_folders(sources, left_out, builder);
    return builder.finish();
  }
  for (std::size_t source = 0; source < sources.size(); ++source) {
    const Path& shard = sources[source];
    if (std::error_code missing; std::filesystem::is_directory(shard, missing)) {
      refuse("{0} is a folder; name its {1} with a pattern, such as {0}/train-*", shard.string(),
             format == Format::kTable ? "tables" : "shards");
    }
    builder.stamp(shard);
    (format == Format::kTar     ? index_tar
     : format == Format::kTable ? index_table
                                : index_tfrecord)(shard, source, builder);
  }
  return builder.finish();
}

/// Reads a cache file, which holds the index and then its checksum. Empty if it is missing, damaged or stale.
std::optional<ImageIndex> read_cached(const Path& file, const std::string& subject) {
  constexpr std::size_t kChecksumBytes = 8;
  if (!is_present(file)) return {};
  std::string content;
  try {
    content = read_small_file(file, std::numeric_limits<int>::max());
  } catch (const Error& error) {
    log::warn("{}; the index is made again", error.what());
    return {};
  }
  const auto body = std::string_view(content).substr(0, std::max(content.size(), kChecksumBytes) - kChecksumBytes);
  ImageIndex index;
  const bool sound =
      content.ends_with(checksum_of(body)) && index.ParseFromArray(body.data(), static_cast<int>(body.size()));
  const auto is_unchanged = [](const ImageIndex::Stamp& stamp) {
    activity::pulse();
    return stamp_of(stamp.path()).SerializeAsString() == stamp.SerializeAsString();
  };
  if (sound && index.subject() == subject && std::ranges::all_of(index.stamps(), is_unchanged)) return index;
  log::info("the index in {} is {}, and is made again", file.string(), sound ? "out of date" : "damaged");
  return {};
}

void write_cached(const Path& file, const ImageIndex& index) {
  try {
    std::filesystem::create_directories(file.parent_path());
    std::string content = index.SerializeAsString();
    replace_file(file, content.append(checksum_of(content)));
  } catch (const std::exception& error) {
    log::warn("the index is not cached: {}; check data.index_cache", error.what());
  }
}

}  // namespace

ImageIndex make_image_index(const ImageFilesConfig& config, const std::vector<Path>& sources,
                            const std::vector<Path>& left_out) {
  const Stopwatch stopwatch;
  std::string subject = fmt::format("{} {}", kIndexVersion, static_cast<int>(config.format));
  subject += fmt::format(" {} {} {} {}", config.image_column, config.label_columns.names,
                         config.label_columns.separator, config.multi_label);
  for (const Path& source : sources) subject += '\0' + source.string();
  const std::set<Path> inner = config.format == Format::kFolder ? find_within(sources, left_out) : std::set<Path>{};
  for (const Path& folder : inner) {
    log::info("training leaves out {}, which data.eval names", folder.string());
    subject += '\0' + ("not " + folder.string());
  }
  const Path cache = config.index_cache ? *config.index_cache / (checksum_of(subject) + ".index") : Path();

  std::optional<ImageIndex> index = config.index_cache ? read_cached(cache, subject) : std::nullopt;
  const bool cached = index.has_value();
  if (!cached) {
    index = search(config, sources, inner);
    index->set_subject(subject);
  }
  for (const std::string& warning : index->warnings()) log::warning_line(warning);
  const std::string place =
      sources.front().string() + (sources.size() > 1 ? fmt::format(" and {} more", sources.size() - 1) : "");
  if (index->label().empty()) {
    refuse("no JPEG, PNG, WebP, BMP or TIFF image was found in {}{}", place,
           index->damaged().empty() ? "" : "; " + index->damaged(0));
  }
  if (config.index_cache && !cached) write_cached(cache, *index);
  log::info("{} in {}, {}", count_of(index->label_size(), "image"), place,
            cached ? "from the cached index" : "indexed in " + format_duration(stopwatch.seconds()));

  // Without these fields the index does not depend on the files' locations or times, so its checksum identifies the
  // data.
  index->clear_stamps();
  index->clear_subject();
  index->clear_warnings();
  return std::move(*index);
}

}  // namespace lockstep
