#pragma once

#include <mpi.h>
#include <unistd.h>

#include <cstdlib>

#include "lockstep/core/error.h"

namespace lockstep {

/// Exits without waiting for the other ranks. A launcher ends the job as soon as a rank exits without MPI_Finalize.
[[noreturn]] inline void leave_job(ExitStatus status, bool has_peers) {
  // In Open MPI 5 a peer aborts when it sees our socket close, and the job takes the status that is reported first.
#ifdef OPEN_MPI
  constexpr bool kMustReportFirst = OMPI_MAJOR_VERSION >= 5;
#else
  constexpr bool kMustReportFirst = false;
#endif
  if (kMustReportFirst && has_peers) {
    alarm(2);  // In case the launcher does not answer.
    MPI_Abort(MPI_COMM_WORLD, static_cast<int>(status));
  }
  std::_Exit(static_cast<int>(status));
}

}  // namespace lockstep
