#pragma once

#include <memory>

#include "lockstep/formats/file.h"

namespace lockstep {

/// A file that a job keeps reading for days, at offsets that it computed at its start. The offsets would be wrong for
/// other content, so a read fails once the file has changed.
class DataFile {
 public:
  /// A process may have tens of thousands of data files. The first few hundred stay open, and so does any unlinked
  /// file; the others are opened for each read.
  explicit DataFile(const File& file);

  int64_t size() const { return stamp_.bytes; }
  /// Fails, naming the file, if the file has changed or cannot be read. Thread-safe.
  void read(int64_t offset, std::span<std::byte> destination) const;

 private:
  std::filesystem::path path_;
  File::Stamp stamp_;
  std::shared_ptr<const File> open_;
};

}  // namespace lockstep
