#pragma once

#include <atomic>
#include <map>

#include "data/image_index.h"
#include "lockstep/formats/data_file.h"

namespace lockstep {

/// One split's index, with the folders, shards or tables that it refers to. Any thread may read from it.
class ImageCatalogue {
 public:
  using Format = ImageFilesConfig::Format;

  /// The index may have been built on another host. Refuses an index that does not match the local files.
  ImageCatalogue(const ImageFilesConfig& config, std::vector<Path> sources, messages::ImageIndex index);

  Format format() const { return format_; }
  messages::ImageIndex& index() { return index_; }
  const messages::ImageIndex& index() const { return index_; }
  int size() const { return index_.label_size(); }
  std::string describe(int image) const;
  std::vector<std::int32_t> labels(int image) const;

  /// Reads the image's file, tar member or record. Empty if it exceeds kMaxImageFileBytes. A read error is thrown,
  /// since it may affect only this host, and skipping the sample would make the run depend on the ranks.
  std::optional<std::string> read_bytes(int image) const;
  /// Extracts the encoded image from what read_bytes() returns.
  std::string unwrap(std::string bytes) const;
  /// Reads and unwraps an image. Empty if it exceeds kMaxImageFileBytes.
  std::string read_encoded(int image) const { return unwrap(read_bytes(image).value_or("")); }
  /// A few bytes from the middle of a file or member.
  std::string read_middle(int image) const;

 private:
  std::string name(int image) const;
  /// Whether the image is a file of its own.
  bool is_photo(int image) const;
  Path file(int image) const;
  std::optional<std::string> read_photo(int image) const;
  void check_some_files() const;
  void refuse_large_copies() const;

  Format format_;
  std::vector<Path> sources_;
  messages::ImageIndex index_;
  std::map<std::uint32_t, DataFile> shards_;  // By source: its shard, or its table's embedded images.
  // Folders and tables only: for each photo, a hash of its file's size and time at the last read, or 0.
  mutable std::vector<std::atomic<std::uint32_t>> stamps_;
};

}  // namespace lockstep
