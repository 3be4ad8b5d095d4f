#pragma once

#include <memory>

#include "lockstep/formats/file.h"

namespace lockstep {

/// A file that a job goes on reading for days, at offsets that it worked out at its start. Those would mean nothing in
/// other bytes, so a read fails once the file has changed.
class DataFile {
 public:
  /// A process may have tens of thousands. The first few hundred stay open, and so does one that has no name; the
  /// others are opened for each read.
  explicit DataFile(const File& file);

  int64_t size() const { return stamp_.bytes; }
  /// Fails, naming the file, if it has changed or cannot be read. Any thread may call it.
  void read(int64_t offset, std::span<std::byte> destination) const;

 private:
  std::filesystem::path path_;
  File::Stamp stamp_;
  std::shared_ptr<const File> open_;
};

}  // namespace lockstep
