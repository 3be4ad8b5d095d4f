#pragma once

#include <string>
#include <vector>

#include "lockstep/core/stopwatch.h"

namespace lockstep {

/// The variable that limits each wait until a config is read, and its value or default.
constexpr const char* kStartTimeout = "LOCKSTEP_START_TIMEOUT_SECONDS";
double start_timeout_seconds();

struct Placement {
  int ranks = 1;
  std::string hosts;     ///< Names with commas between them. Empty, like `hostfile`: this machine.
  std::string hostfile;  ///< In Open MPI's format.

  bool spans_hosts() const { return !hosts.empty() || !hostfile.empty(); }
};

/// Runs an mpirun that starts this program, with `arguments`, on every rank, and returns the job's exit status. It
/// turns a signal to stop into SIGUSR1, the only one after which mpirun gives its ranks the time to save. No rank is
/// left on this host when it returns. With `outlives_readers`, the job goes on when nobody reads what it prints.
int supervise_ranks(const Placement& placement, const std::vector<std::string>& arguments,
                    const Stopwatch& since_launch, bool outlives_readers);

/// For a rank: how long its supervisor had already run when it started the ranks, as after a restart. 0 without one.
double seconds_before_launch();

/// For a rank that is about to end a stalled job. Open MPI waits for ever for a host that is cut off, so this leaves a
/// child behind, which kills the mpirun or daemon that started the rank unless that ends within four seconds.
void make_sure_the_launcher_ends();

}  // namespace lockstep
