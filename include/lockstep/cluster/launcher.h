#pragma once

#include <string>
#include <vector>

namespace lockstep {

struct Placement {
  int ranks = 1;
  std::string hosts;     ///< Names with commas between them. Empty, like `hostfile`: this machine.
  std::string hostfile;  ///< In Open MPI's format.
};

/// Replaces this process with an mpirun that starts this program, with `arguments`, on every rank.
[[noreturn]] void launch_ranks(const Placement& placement, const std::vector<std::string>& arguments);

/// Runs that mpirun as a child, and returns the job's exit status. It turns a signal to stop into SIGUSR1, the only one
/// after which mpirun gives its ranks the time to save.
int supervise_ranks(const Placement& placement, const std::vector<std::string>& arguments);

/// For a rank that is about to end a stalled job. Open MPI waits for ever for a host that is cut off, so this leaves a
/// child behind, which kills the mpirun or orted that started the rank unless that ends within four seconds.
void make_sure_the_launcher_ends();

}  // namespace lockstep
