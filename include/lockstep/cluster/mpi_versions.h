#pragma once

#include <string>

namespace lockstep {

/// The MPI of the build, and the one that is loaded.
struct MpiVersions {
  std::string built;
  std::string loaded;
  std::string path;
};

MpiVersions mpi_versions();

}  // namespace lockstep
