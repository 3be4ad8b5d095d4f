#include "cluster/processes.h"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <thread>

#include "lockstep/core/stopwatch.h"

namespace lockstep {
namespace {

/// How long the Reaper waits for killed processes. One that is stuck in the kernel may never die.
constexpr double kPatienceSeconds = 3;

std::set<pid_t> children_in_session() {
  std::set<pid_t> children;
  for (const ProcessEntry& child : children_of(getpid())) {
    if (child.session == getsid(0)) children.insert(child.id);
  }
  return children;
}

}  // namespace

std::optional<ProcessEntry> find_process(pid_t id) {
  std::string line;  // "123 (any name) S parent group session ..."
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", id)), line, '\0');
  const std::size_t open = line.find('(');
  const std::size_t close = line.rfind(')');
  if (close == std::string::npos) return {};
  ProcessEntry process{id, line.substr(open + 1, close - open - 1)};
  std::string skipped;
  std::istringstream(line.substr(close + 1)) >> process.state >> process.parent >> skipped >> process.session;
  return process;
}

std::vector<ProcessEntry> children_of(pid_t parent) {
  std::vector<ProcessEntry> children;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc", error); entry != end(entry); entry.increment(error)) {
    const auto process = find_process(std::atoi(entry->path().filename().c_str()));
    if (process && process->parent == parent) children.push_back(*process);
  }
  return children;
}

Reaper::Reaper() : inherited_(children_in_session()) { prctl(PR_SET_CHILD_SUBREAPER, 1); }

Reaper::~Reaper() {
  // A child's pid cannot be reused until we wait for it, so killing it is safe. Each kill may orphan more processes.
  for (const Stopwatch age; age.seconds() < kPatienceSeconds;) {
    std::set<pid_t> children = children_in_session();
    for (const pid_t id : inherited_) children.erase(id);
    if (children.empty()) break;
    for (const pid_t id : children) kill(id, SIGKILL);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    for (const pid_t id : children) waitpid(id, nullptr, WNOHANG);
  }
  prctl(PR_SET_CHILD_SUBREAPER, 0);
}

}  // namespace lockstep
