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

/// Opens /dev/null for each closed standard stream. Otherwise the first files opened would take those descriptors, and
/// the log would be written into one. Opening read-only makes a write fail as it would on a closed stream.
void fill_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

/// Re-executes the program with a low GOMP_SPINCOUNT. By default an idle GNU OpenMP thread spins for milliseconds. If
/// other work has taken the core of the thread that it waits for, each of a step's thousands of loops costs that long.
/// 1000 spins take tens of microseconds, which still covers most waits on an idle machine. The library reads the
/// variable before main() begins, so only a restart can set it.
void restart_with_short_spins(const char* const* argv) {
  // Respect the user's own settings. With the last three, the library has also already bound this thread to one core,
  // which a restart would inherit.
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

  // Exceeding `ulimit -f`, or writing to a pipe with no reader, then fails the write without killing the process.
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
  // Catch the signals before MPI starts, which may take long enough for one to arrive.
  if (command.saves_on_signal) catch_stop_signals();
}

}  // namespace lockstep::cli
