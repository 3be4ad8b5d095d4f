#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>

#include "lockstep/core/integer.h"

struct gzFile_s;

namespace lockstep {

/// Reads a file sequentially, decompressing it if it is gzipped. Refuses a missing or damaged file, naming it.
class GzipReader {
 public:
  explicit GzipReader(std::filesystem::path path, bool may_be_pipe = false);

  /// Returns the number of bytes read, which falls short only at the end.
  int64_t read(std::span<std::byte> destination);

  /// The offset in the stored, compressed file. Negative for a pipe.
  int64_t position() const;

  /// The uncompressed size. A gzipped file has to be decompressed to find it, which stops soon after `limit` bytes.
  static int64_t content_bytes(const std::filesystem::path& path, int64_t limit);

 private:
  std::filesystem::path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
};

}  // namespace lockstep
