#include "lockstep/cluster/launcher.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <thread>

#include "lockstep/cluster/signals.h"
#include "lockstep/core/error.h"
#include "lockstep/core/log.h"
#include "lockstep/core/stopwatch.h"

namespace lockstep {
namespace {

/// The nearest ancestor that is Open MPI's launcher for this job alone, or 0. Wrapper scripts may stand between.
pid_t find_launcher() {
  for (pid_t id = getppid(); id > 1;) {
    std::ifstream status(fmt::format("/proc/{}/status", id));
    std::string word;
    std::string name;
    status >> word >> name;
    if (std::ranges::count(std::array{"mpirun", "mpiexec", "orterun", "orted", "prterun"}, name) > 0) return id;
    while (status >> word && word != "PPid:") {
    }
    if (!(status >> id)) break;
  }
  return 0;
}

}  // namespace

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

int supervise_ranks(const Placement& placement, const std::vector<std::string>& arguments) {
  const pid_t child = fork();
  if (child < 0) fail("cannot start mpirun: {}", std::strerror(errno));
  if (child == 0) {
    setpgid(0, 0);  // Out of the reach of Ctrl-C.
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    try {
      launch_ranks(placement, arguments);
    } catch (const Error& error) {
      log::error_line(error.what());
      std::_Exit(static_cast<int>(error.status()));
    }
  }

  // A signal that comes before mpirun has started the ranks is lost, so it is sent again, at growing intervals.
  int status = 0;
  double interval = 0;
  for (Stopwatch since_sent; waitpid(child, &status, WNOHANG) == 0;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    if (!stop_was_signalled() || since_sent.seconds() < interval) continue;
    kill(child, SIGUSR1);
    since_sent.restart();
    interval = 2 * interval + 2;
  }
  constexpr int kKilledBy = 128;
  const int code = WIFEXITED(status) ? WEXITSTATUS(status) : kKilledBy + WTERMSIG(status);
  // It met a process that had no handler yet, and so nothing to save.
  if (code == kKilledBy + SIGUSR1) return static_cast<int>(ExitStatus::kInterrupted);
  const bool is_ours =
      code <= static_cast<int>(ExitStatus::kRefused) || code == static_cast<int>(ExitStatus::kInterrupted);
  return is_ours ? code : static_cast<int>(ExitStatus::kFailed);
}

void make_sure_the_launcher_ends() {
  constexpr int kPatienceMilliseconds = 4000;
  // A descriptor, unlike an id, cannot come to mean another process. _Fork() takes no lock that a stuck thread may
  // hold.
  const auto launcher = static_cast<int>(syscall(SYS_pidfd_open, find_launcher(), 0));
  if (launcher < 0 || _Fork() != 0) return;
  setsid();
  dup2(launcher, 0);
  closefrom(1);  // The launcher waits for the rank's pipes to close, and the next job for its lock.
  pollfd ended{.fd = 0, .events = POLLIN};
  if (poll(&ended, 1, kPatienceMilliseconds) == 0) syscall(SYS_pidfd_send_signal, 0, SIGKILL, nullptr, 0);
  std::_Exit(0);
}

}  // namespace lockstep
