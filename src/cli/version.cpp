#include "cli/version.h"

#include <lockstep_commit.h>

#include "lockstep/backend/cuda/loader.h"
#include "lockstep/formats/file.h"

namespace lockstep::cli {

std::string version_text() {
  const std::filesystem::path module = cuda::module_path();
  return "lockstep " LOCKSTEP_VERSION ", commit " LOCKSTEP_COMMIT "\nbackends: cpu" +
         (is_present(module) ? ", cuda (" + module.string() + ")" : "");
}

}  // namespace lockstep::cli
