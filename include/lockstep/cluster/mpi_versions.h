#pragma once

#include <string>

namespace lockstep {

/// The version of MPI that the program was built with, and the version and path of the library that is loaded.
struct MpiVersions {
  std::string built;
  std::string loaded;
  std::string path;
};

MpiVersions mpi_versions();

}  // namespace lockstep
