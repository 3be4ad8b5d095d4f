#pragma once

#include <atomic>

#include "data/image_index.h"
#include "lockstep/formats/data_file.h"

namespace lockstep {

/// One split's index, with the folders or shards that it refers to. Any thread may read from it.
class ImageCatalogue {
 public:
  using Format = ImageFilesConfig::Format;

  /// The index may be another host's. Refuses one that the files here do not match.
  ImageCatalogue(Format format, std::vector<Path> sources, messages::ImageIndex index);

  Format format() const { return format_; }
  messages::ImageIndex& index() { return index_; }
  const messages::ImageIndex& index() const { return index_; }
  int size() const { return index_.label_size(); }
  std::string describe(int image) const;

  /// The file, member or record. Empty if it is past the limit. A failure here may be this host's alone, and to skip
  /// the sample would make the run depend on the ranks.
  std::optional<std::string> read_bytes(int image) const;
  /// The encoded image within what read_bytes() gives.
  std::string unwrap(std::string bytes) const;
  /// Both of the above. Empty for an image past the limit.
  std::string read_encoded(int image) const { return unwrap(read_bytes(image).value_or("")); }
  /// A few bytes from the middle of a file or member.
  std::string read_middle(int image) const;

 private:
  std::string name(int image) const;
  Path file(int image) const;
  std::optional<std::string> read_photo(int image) const;
  void check_some_files() const;

  Format format_;
  std::vector<Path> sources_;
  messages::ImageIndex index_;
  std::vector<DataFile> shards_;  // By source. A folder has none.
  // For a folder, by image: a hash of the file's stamp when it was last read, or 0.
  mutable std::vector<std::atomic<std::uint32_t>> stamps_;
};

}  // namespace lockstep
