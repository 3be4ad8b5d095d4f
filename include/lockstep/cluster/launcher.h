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

}  // namespace lockstep
