#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>

#include "lockstep/core/integer.h"

struct gzFile_s;

namespace lockstep {

/// Reads a file from start to end, unpacking it if it is gzipped. Refuses a missing or damaged one by name.
class GzipReader {
 public:
  explicit GzipReader(std::filesystem::path path, bool may_be_pipe = false);

  /// Returns the number of bytes read, which falls short only at the end.
  int64_t read(std::span<std::byte> destination);

  /// In the file as it is stored. Negative for a pipe.
  int64_t position() const;

  /// The size of the content. A gzipped file has to be unpacked for it; counting stops soon after `limit`.
  static int64_t content_bytes(const std::filesystem::path& path, int64_t limit);

 private:
  std::filesystem::path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
};

}  // namespace lockstep
