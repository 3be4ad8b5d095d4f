#pragma once

#include <map>

#include "lockstep/checkpoint/checkpoint.h"
#include "lockstep/formats/checksum.h"

namespace lockstep {

/// What manifest.json holds.
struct ManifestFile {
  Manifest manifest;
  std::map<std::string, Digest> files;
};

std::string format_manifest(const ManifestFile& content);
ManifestFile read_manifest(const Path& path);

}  // namespace lockstep
