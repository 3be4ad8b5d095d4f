#pragma once

#include <functional>
#include <string>

#include "lockstep/formats/file.h"

namespace lockstep {

/// A regular file in an archive. Its bytes lie within the archive's.
struct TarMember {
  std::string name;
  int64_t offset = 0;
  int64_t bytes = 0;
};

/// Reads the headers alone. Refuses by name an archive that is damaged, cut short or compressed.
void for_each_tar_member(const File& file, const std::function<void(const TarMember&)>& visit);

}  // namespace lockstep
