#pragma once

#include <cstdint>
#include <map>
#include <span>

#include "lockstep/checkpoint/checkpoint.h"

namespace lockstep {

struct FileDigest {
  int64_t bytes = 0;
  std::uint32_t crc32 = 0;

  void add(std::span<const std::byte> piece);
  bool operator==(const FileDigest&) const = default;
};

/// What manifest.json holds.
struct ManifestFile {
  Manifest manifest;
  std::map<std::string, FileDigest> files;
};

std::string format_manifest(const ManifestFile& content);
ManifestFile read_manifest(const Path& path);

}  // namespace lockstep
