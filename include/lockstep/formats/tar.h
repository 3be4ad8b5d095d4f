#pragma once

#include <functional>
#include <string>

#include "lockstep/formats/file.h"

namespace lockstep {

/// A regular file in a tar archive, with the offset and size of its content in the archive.
struct TarMember {
  std::string name;
  int64_t offset = 0;
  int64_t bytes = 0;
};

/// Visits each regular file, reading only headers. Refuses, naming it, a damaged, truncated or compressed archive.
void for_each_tar_member(const File& file, const std::function<void(const TarMember&)>& visit);

}  // namespace lockstep
