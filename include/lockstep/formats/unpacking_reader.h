#pragma once

#include <exception>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/formats/gzip_reader.h"

struct archive;

namespace lockstep {

/// Reads a file or a pipe sequentially, decompressing gzip, zstd, xz and bzip2, which it detects by content. Refuses a
/// missing or damaged file, naming it.
class UnpackingReader {
 public:
  enum class Contents : std::uint8_t { kOneStream, kTar };

  struct Member {
    std::string name;
    int64_t bytes = 0;
    bool is_file = false;
  };

  explicit UnpackingReader(const std::filesystem::path& path, Contents contents = Contents::kOneStream);
  UnpackingReader(const UnpackingReader&) = delete;
  UnpackingReader& operator=(const UnpackingReader&) = delete;

  /// Returns the number of bytes read, which falls short only at the end.
  int64_t read(std::span<std::byte> destination);

  /// Returns the next bytes without consuming them. Returns fewer than `bytes` only at the end.
  std::string_view peek(std::size_t bytes);

  /// Advances to a tar archive's next member, whose content read() then returns. Empty at the end.
  std::optional<Member> next_member();

  const std::string& name() const { return name_; }

  /// The offset in the stored, compressed file. Negative for a pipe.
  int64_t position() const { return stored_.position(); }

 private:
  int64_t check(int64_t status) const;

  std::string name_;
  GzipReader stored_;  // libarchive would not check a gzip's checksum.
  std::vector<std::byte> buffer_;
  std::exception_ptr failure_;  // An exception must not pass through libarchive.
  std::unique_ptr<archive, int (*)(archive*)> archive_;
  bool is_empty_ = false;
  std::string peeked_;
};

}  // namespace lockstep
