#include "cli/process.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <string_view>

#include "cli/command.h"
#include "lockstep/cluster/signals.h"

namespace lockstep::cli {
namespace {

/// Else the first files to be opened would take their numbers, and the log would be written into one. They are opened
/// for reading, so that a write fails as it would have.
void fill_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

/// By default an idle thread of GNU OpenMP spins for milliseconds. Where other work has taken the core of the thread
/// that it waits for, every one of a step's thousands of loops then costs that long. This many turns take some tens of
/// microseconds, which is still longer than most waits on a free machine. The library reads the variable before main()
/// begins, so only a new start can set it.
void restart_with_short_spins(const char* const* argv) {
  // With the last three the library has already bound this thread to one core, which a new start would inherit.
  for (const char* own_choice :
       {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY", "OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY"}) {
    if (std::getenv(own_choice) != nullptr) return;
  }
  setenv("GOMP_SPINCOUNT", "1000", /*replace=*/0);
  std::error_code stays_as_it_is;
  execv(std::filesystem::read_symlink("/proc/self/exe", stays_as_it_is).c_str(), const_cast<char* const*>(argv));
}

}  // namespace

void set_up_process(const char* const* argv) {
  const std::string_view name = argv[0] != nullptr && argv[1] != nullptr ? argv[1] : "";
  CommandType command;
  for (const CommandType& type : all_commands()) {
    if (type.name == name) command = type;
  }
  if (command.saves_on_signal) block_stop_signals();
  fill_closed_streams();
  if (command.computes) restart_with_short_spins(argv);

  // A file past `ulimit -f`, and a pipe with no reader, are then errors of a write.
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
  // Before MPI starts, which may take long enough for a signal to come.
  if (command.saves_on_signal) catch_stop_signals();
}

}  // namespace lockstep::cli
