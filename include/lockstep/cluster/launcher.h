#pragma once

#include <string>
#include <vector>

#include "lockstep/core/stopwatch.h"

namespace lockstep {

/// The environment variable that sets the timeout until a config has been read, and that timeout's value or default.
constexpr const char* kStartTimeout = "LOCKSTEP_START_TIMEOUT_SECONDS";
double start_timeout_seconds();

struct Placement {
  int ranks = 1;
  std::string hosts;     ///< Comma-separated. If this and `hostfile` are empty, all ranks run on this machine.
  std::string hostfile;  ///< In Open MPI's format.

  bool spans_hosts() const { return !hosts.empty() || !hostfile.empty(); }
};

/// Runs an mpirun that starts this program, with `arguments`, on every rank, and returns the job's exit status. Stop
/// signals are forwarded as SIGUSR1, the only signal after which mpirun gives its ranks time to save. No rank is left
/// on this host on return. With `outlives_readers`, the job keeps running when the reader of its output is gone.
int supervise_ranks(const Placement& placement, const std::vector<std::string>& arguments,
                    const Stopwatch& since_launch, bool outlives_readers);

/// How long supervise_ranks()'s process had run before it started this rank, as after a restart. 0 with no supervisor.
double seconds_before_launch();

/// Called by a rank that is about to end a stalled job. Open MPI waits forever for an unreachable host, so this forks a
/// child that kills the rank's mpirun or daemon if it has not ended within four seconds.
void make_sure_the_launcher_ends();

}  // namespace lockstep
