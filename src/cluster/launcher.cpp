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
#include <optional>
#include <thread>

#include "cluster/processes.h"
#include "cluster/relay.h"
#include "lockstep/cluster/signals.h"
#include "lockstep/core/deadline.h"
#include "lockstep/core/error.h"
#include "lockstep/core/log.h"

namespace lockstep {
namespace {

bool is_in_inactive_conda(const std::filesystem::path& program) {
  const char* search_path = std::getenv("PATH");
  const std::filesystem::path folder = program.parent_path();
  std::error_code unreadable;
  return exists(folder / "../conda-meta", unreadable) &&
         (search_path == nullptr || std::strstr(search_path, folder.c_str()) == nullptr);
}

constexpr const char* kSecondsBefore = "LOCKSTEP_SECONDS_BEFORE_LAUNCH";
constexpr int kKilledBy = 128;
constexpr std::chrono::milliseconds kPoll{10};

double seconds_in(const char* variable) {
  const char* stated = std::getenv(variable);
  return stated != nullptr ? std::atof(stated) : 0;
}

/// The nearest ancestor process that is Open MPI's launcher for this job, or 0. Wrapper scripts may lie in between.
pid_t find_launcher() {
  constexpr std::array kNames{"mpirun", "mpiexec", "orterun", "orted", "prterun", "prted"};
  for (auto process = find_process(getppid()); process && process->id > 1; process = find_process(process->parent)) {
    if (std::ranges::count(kNames, process->name) > 0) return process->id;
  }
  return 0;
}

/// The mpirun flags that forward the environment variables of Lockstep and its libraries to other hosts, which ssh does
/// not do. NCCL_HOSTID and CUDA_VISIBLE_DEVICES are left out, because they describe only this host.
std::vector<std::string> forwarding_flags() {
  static constexpr std::array kStarts{"NCCL_",   "CUDNN_",           "CUBLAS",  "LOCKSTEP_",      "OMP_",
                                      "ONEDNN_", "LD_LIBRARY_PATH=", "TMPDIR=", "XDG_CACHE_HOME="};
  std::vector<std::string> flags;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view assignment = *entry;
    const auto starts_with = [&](const char* start) { return assignment.starts_with(start); };
    if (std::ranges::none_of(kStarts, starts_with) || starts_with("NCCL_HOSTID=")) continue;
    flags.insert(flags.end(), {"-x", std::string(assignment.substr(0, assignment.find('=')))});
  }
  return flags;
}

/// Replaces this process with an mpirun that starts `job`: more of mpirun's flags, a program and its arguments.
[[noreturn]] void become_mpirun(const Placement& placement, const std::vector<std::string>& job) {
  // With one or two ranks, mpirun would pin each to a single core. Unbound ranks divide the cores themselves.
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
    // Open MPI insists on finding an ssh even when it will not call it. The variables are for versions 4 and 5.
    setenv("OMPI_MCA_plm_rsh_agent", "/bin/false", /*replace=*/0);
    setenv("PRTE_MCA_plm_ssh_agent", "/bin/false", /*replace=*/0);
  }
  if (placement.spans_hosts()) std::ranges::copy(forwarding_flags(), std::back_inserter(command));
  command.insert(command.end(), job.begin(), job.end());

  std::vector<char*> argv;
  argv.reserve(command.size() + 1);
  for (std::string& word : command) argv.push_back(word.data());
  argv.push_back(nullptr);
  // If we were built in a conda environment that is not active, the mpirun on PATH belongs to a different MPI.
  std::string built_with = LOCKSTEP_MPIEXEC;
  if (!is_in_inactive_conda(built_with)) execvp(argv.front(), argv.data());
  argv.front() = built_with.data();
  execv(argv.front(), argv.data());
  refuse("--ranks needs Open MPI's mpirun, which cannot be started: {}; install it (openmpi-bin), or put it on PATH",
         std::strerror(errno));
}

std::vector<std::string> this_program(std::vector<std::string> flags, const std::vector<std::string>& arguments) {
  flags.push_back(std::filesystem::read_symlink("/proc/self/exe").string());
  flags.insert(flags.end(), arguments.begin(), arguments.end());
  return flags;
}

/// Runs mpirun as a child process. The destructor kills mpirun and everything that it started on this host.
class ChildMpirun {
 public:
  ChildMpirun(const Placement& placement, const std::vector<std::string>& job, bool outlives_readers = false)
      : output_(STDOUT_FILENO, outlives_readers), errors_(STDERR_FILENO, outlives_readers), id_(fork()) {
    if (id_ < 0) fail("cannot start mpirun: {}", std::strerror(errno));
    if (id_ > 0) return;
    setpgid(0, 0);  // A separate process group does not receive the terminal's Ctrl-C.
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    restore_signals();
    output_.take_over_the_stream();
    errors_.take_over_the_stream();
    try {
      become_mpirun(placement, job);
    } catch (const Error& error) {
      log::error_line(error.what());
      std::_Exit(static_cast<int>(error.status()));
    }
  }

  void ask_to_stop() const { kill(id_, SIGUSR1); }

  /// Waits briefly, and returns the job's exit status if it has ended. Do not call it again after it returns a status.
  std::optional<int> await() const {
    std::this_thread::sleep_for(kPoll);
    output_.pass_on();
    errors_.pass_on();
    int status = 0;
    if (waitpid(id_, &status, WNOHANG) == 0) return {};
    const int code = WIFEXITED(status) ? WEXITSTATUS(status) : kKilledBy + WTERMSIG(status);
    // SIGUSR1 killed a process that had not installed its handler yet, and so had nothing to save.
    if (code == kKilledBy + SIGUSR1) return static_cast<int>(ExitStatus::kInterrupted);
    const bool is_ours =
        code <= static_cast<int>(ExitStatus::kRefused) || code == static_cast<int>(ExitStatus::kInterrupted);
    return is_ours ? code : static_cast<int>(ExitStatus::kFailed);
  }

  /// Whether mpirun has a live child: a local rank, or the ssh agent for another host.
  bool has_children() const {
    return std::ranges::any_of(children_of(id_), [](const ProcessEntry& child) { return child.state != 'Z'; });
  }

 private:
  // These three are declared before id_, so that they are constructed before the fork.
  Relay output_;
  Relay errors_;
  Reaper reaper_;
  pid_t id_;
};

/// Detects an mpirun that hangs with no rank running, where no rank's watchdog can help. That happens when a full
/// TMPDIR or too few file descriptors keep it from starting the ranks, or after the ranks have ended.
class StallWatch {
 public:
  /// The check is off for a job on several hosts, whose ranks may all be remote. try_hosts() covers its start.
  StallWatch(const ChildMpirun& mpirun, const Placement& placement)
      : mpirun_(mpirun), is_blind_(placement.spans_hosts()) {}

  /// Logs an error when it returns true. Call it many times a second.
  bool has_stalled() {
    const bool is_overdue = deadline_.has_passed();
    // has_children() scans all processes of the host, so it is called rarely.
    if (is_blind_ || (!is_overdue && since_look_.seconds() < start_timeout_seconds() / 10)) return false;
    since_look_.restart();
    if (mpirun_.has_children()) deadline_ = Deadline(start_timeout_seconds());
    if (!deadline_.has_passed()) return false;
    log::error_line(fmt::format(
        "mpirun has had no rank running for {:g} s ({}), and has not ended; check the room in TMPDIR, and the limits "
        "that `ulimit -n` and `ulimit -u` show",
        start_timeout_seconds(), kStartTimeout));
    return true;
  }

 private:
  const ChildMpirun& mpirun_;
  bool is_blind_;
  Deadline deadline_{start_timeout_seconds()};
  Stopwatch since_look_;
};

/// Runs an empty job with a timeout, to check that all hosts answer, and returns its exit status. mpirun waits forever
/// for an unreachable host before it starts any rank, so no rank's watchdog can help.
int try_hosts(const Placement& placement) {
  const ChildMpirun trial(placement, {"--stdin", "none", "true"});
  for (Deadline deadline(start_timeout_seconds()); !deadline.has_passed();) {
    if (const auto status = trial.await()) return *status;
    if (stop_was_signalled()) return static_cast<int>(ExitStatus::kInterrupted);
  }
  log::error_line(fmt::format(
      "mpirun has not reached all of {} in {:g} s ({}); check that ssh logs in to each without a prompt, and that no "
      "firewall stands between them",
      placement.hosts.empty() ? "the hosts in " + placement.hostfile : placement.hosts, start_timeout_seconds(),
      kStartTimeout));
  return static_cast<int>(ExitStatus::kFailed);
}

}  // namespace

double start_timeout_seconds() {
  const double seconds = seconds_in(kStartTimeout);
  return seconds > 0 ? seconds : 300;
}

double seconds_before_launch() { return seconds_in(kSecondsBefore); }

int supervise_ranks(const Placement& placement, const std::vector<std::string>& arguments,
                    const Stopwatch& since_launch, bool outlives_readers) {
  if (placement.spans_hosts()) {
    if (const int status = try_hosts(placement); status != 0) return status;
  } else if (const int64_t needed = 48 + 4 * placement.ranks; sysconf(_SC_OPEN_MAX) < needed) {
    // With fewer file descriptors, mpirun hangs, or fails and cannot even open the file of its error messages.
    fail("mpirun needs {} open files for {} ranks, and `ulimit -n` is {}; raise it", needed, placement.ranks,
         sysconf(_SC_OPEN_MAX));
  }
  const ChildMpirun job(
      placement, this_program({"-x", fmt::format("{}={:.3f}", kSecondsBefore, since_launch.seconds())}, arguments),
      outlives_readers);

  // A signal that comes before mpirun has started the ranks is lost, so it is sent again, at growing intervals.
  double interval = 0;
  StallWatch stall(job, placement);
  for (Stopwatch since_sent;;) {
    if (const auto status = job.await()) return *status;
    if (stall.has_stalled()) return static_cast<int>(ExitStatus::kFailed);
    if (!stop_was_signalled() || since_sent.seconds() < interval) continue;
    job.ask_to_stop();
    since_sent.restart();
    interval = 2 * interval + 2;
  }
}

void make_sure_the_launcher_ends() {
  constexpr int kPatienceMilliseconds = 4000;
  // The system call numbers of pidfd_send_signal, pidfd_open and close_range. They are the same on all processors, and
  // missing from the headers of glibc 2.28, which many clusters have.
  constexpr int kSendSignalCall = 424;
  constexpr int kOpenProcessCall = 434;
  constexpr int kCloseRangeCall = 436;
  // A pidfd, unlike a pid, cannot be reused for another process. A raw clone, unlike fork(), takes no lock that a stuck
  // thread may hold.
  const auto launcher = static_cast<int>(syscall(kOpenProcessCall, find_launcher(), 0));
  if (launcher < 0 || syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) != 0) return;
  setsid();
  dup2(launcher, 0);
  // Close the inherited descriptors: the launcher waits for the rank's pipes to close, and the next job for its lock.
  if (syscall(kCloseRangeCall, 1, ~0U, 0) != 0) {
    for (int descriptor = 1; descriptor < sysconf(_SC_OPEN_MAX); ++descriptor) close(descriptor);
  }
  pollfd ended{.fd = 0, .events = POLLIN};
  if (poll(&ended, 1, kPatienceMilliseconds) == 0) syscall(kSendSignalCall, 0, SIGKILL, nullptr, 0);
  std::_Exit(0);
}

}  // namespace lockstep
