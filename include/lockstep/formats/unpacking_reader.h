#pragma once

#include <exception>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/formats/gzip_reader.h"

struct archive;

namespace lockstep {

/// Reads a file or a pipe from start to end, unpacking gzip, zstd, xz and bzip2 whatever it is called. Refuses a
/// missing or damaged one by name.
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

  /// The next bytes, which read() will still give. Fewer only at the end.
  std::string_view peek(std::size_t bytes);

  /// Of a tar: goes on to the member that read() then gives. Empty at the end.
  std::optional<Member> next_member();

  const std::string& name() const { return name_; }

  /// In the file as it is stored. Negative for a pipe.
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
