#include "lockstep/cluster/mpi_versions.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <mpi.h>

#include <algorithm>
#include <filesystem>

namespace lockstep {

MpiVersions mpi_versions() {
  std::string loaded(MPI_MAX_LIBRARY_VERSION_STRING, '\0');
  int length = 0;
  MPI_Get_library_version(loaded.data(), &length);
  loaded.resize(std::min<std::size_t>(length, loaded.find_first_of(",\n")));
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&MPI_Get_library_version), &library);
#ifdef OPEN_MPI
  const std::string built =
      fmt::format("Open MPI v{}.{}.{}", OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION, OMPI_RELEASE_VERSION);
#else
  const std::string built = fmt::format("MPI {}.{}", MPI_VERSION, MPI_SUBVERSION);
#endif
  return {built, loaded, std::filesystem::weakly_canonical(library.dli_fname)};
}

}  // namespace lockstep
