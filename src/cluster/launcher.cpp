#include "lockstep/cluster/launcher.h"

#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "lockstep/core/error.h"

namespace lockstep {

void launch_ranks(const Placement& placement, const std::vector<std::string>& arguments) {
  // By default mpirun pins each of one or two ranks to a single core. Unbound ranks share the cores out themselves.
  std::vector<std::string> command{"mpirun",    "-np",  std::to_string(placement.ranks),
                                   "--bind-to", "none", "--oversubscribe"};
  if (geteuid() == 0) command.emplace_back("--allow-run-as-root");
  if (!placement.hosts.empty()) {
    command.insert(command.end(), {"--host", placement.hosts, "--map-by", "node"});
  } else if (!placement.hostfile.empty()) {
    if (access(placement.hostfile.c_str(), R_OK) != 0) {
      refuse("--hostfile {} cannot be read: {}; check the path", placement.hostfile, std::strerror(errno));
    }
    command.insert(command.end(), {"--hostfile", placement.hostfile});
  } else {
    // Open MPI (4, then 5) insists on finding an ssh that it will never call.
    setenv("OMPI_MCA_plm_rsh_agent", "/bin/false", /*replace=*/0);
    setenv("PRTE_MCA_plm_ssh_agent", "/bin/false", /*replace=*/0);
  }
  command.push_back(std::filesystem::read_symlink("/proc/self/exe").string());
  command.insert(command.end(), arguments.begin(), arguments.end());

  std::vector<char*> argv;
  argv.reserve(command.size() + 1);
  for (std::string& word : command) argv.push_back(word.data());
  argv.push_back(nullptr);
  execvp(argv.front(), argv.data());
  refuse("--ranks needs Open MPI's mpirun, which cannot be started: {}; install it (openmpi-bin), or put it on PATH",
         std::strerror(errno));
}

}  // namespace lockstep
