#pragma once

#include <image_index.pb.h>

#include <map>
#include <set>
#include <string_view>

#include "data/image_files.h"
#include "lockstep/core/stopwatch.h"
#include "lockstep/data/dataset.h"
#include "lockstep/formats/file.h"

namespace lockstep {

/// Labels in shards are below this.
constexpr int64_t kMaxClasses = 10'000'000;

/// Collects an index as the files are found, and shows the progress.
class IndexBuilder {
 public:
  struct Image {
    std::size_t source = 0;
    std::string_view name;
    int64_t offset = 0;
    int64_t bytes = 0;
    int64_t label = 0;
    std::uint32_t identity = 0;  ///< 0: use the hash of the name.
  };

  explicit IndexBuilder(const ImageFilesConfig& config) : config_(config), is_multi_label_(config.multi_label) {}

  const ImageFilesConfig& config() const { return config_; }

  /// Whether the name is that of a supported image. Other files are counted, and reported by finish().
  bool accepts(std::string_view name, const Path& source);
  void add(const Image& image);
  /// Adds an image with what labels_in() has found. One with a blank cell has no label if others have several, and is
  /// otherwise left out.
  void add(Image image, const std::optional<std::vector<std::string>>& labels);
  /// Fixes the order of these classes, which no image need have.
  void declare_classes(const std::vector<std::string>& names);
  void add_damaged(const std::string& message) { index_.add_damaged(message); }
  void warn(const std::string& message) { index_.add_warnings(message); }
  void count_from_zero() { index_.set_counts_from_zero(true); }
  void name_class(int64_t label, const std::string& name);
  /// Records the path's state, for validating the cache. Call it before reading the folder or shard, so that a change
  /// during the read is noticed later.
  void stamp(const Path& path);

  messages::ImageIndex finish();

 private:
  struct LeftOut {
    int64_t count = 0;
    std::string first;
  };

  std::int32_t label_named(const std::string& name);
  void finish_named_labels();

  const ImageFilesConfig& config_;
  messages::ImageIndex index_;
  std::map<std::string, std::int32_t> labels_by_name_;
  bool is_multi_label_;
  std::vector<std::pair<Image, std::string>> unlabelled_;  // Each with its name.
  std::map<std::string, LeftOut> left_out_;                // Skipped images, by their unsupported extension.
  Stopwatch since_shown_;
};

messages::ImageIndex::Stamp stamp_of(const Path& path);

void index_folders(const std::vector<Path>& roots, const std::set<Path>& left_out, IndexBuilder& builder);
void index_tar(const Path& shard, std::size_t source, IndexBuilder& builder);
void index_table(const Path& table, std::size_t source, IndexBuilder& builder);
void index_tfrecord(const Path& shard, std::size_t source, IndexBuilder& builder);

}  // namespace lockstep
