// Preloaded into a rank. Once the file "suspend" exists, it stops the process at the worst moment for the watchdog:
// when that has just found no more beats, and is about to judge.
#include <mpi.h>
#include <unistd.h>

#include <csignal>

int MPI_Iprobe(int source, int tag, MPI_Comm comm, int* flag, MPI_Status* status) {
  static int misses = 0;
  static bool was_suspended = false;
  const int result = PMPI_Iprobe(source, tag, comm, flag, status);
  misses = *flag != 0 ? 0 : misses + 1;
  if (misses > 0 && misses % 2 == 0 && !was_suspended && access("suspend", F_OK) == 0) {
    was_suspended = true;
    raise(SIGSTOP);
  }
  return result;
}
