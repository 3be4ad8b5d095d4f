#include "hooks/hook_command.h"

#include <sys/wait.h>

#include <thread>

#include "hooks/shell_process.h"
#include "lockstep/core/log.h"

namespace lockstep {
namespace {

/// Logs a command's output by whole lines, each after the hook's name, so that none passes for a line of ours.
class PrintedLines {
 public:
  explicit PrintedLines(std::string option) : option_(std::move(option)) {}

  void add(const std::string& text) {
    constexpr std::size_t kLongestLine = 4096;
    for (const char byte : text) {
      if (byte == '\n' || byte == '\r' || line_.size() == kLongestLine) end_line();
      if (byte != '\n' && byte != '\r') line_ += byte;
    }
  }

  void end_line() {
    if (!line_.empty()) log::info("{}: {}", option_, line_);
    line_.clear();
  }

 private:
  std::string option_;
  std::string line_;
};

/// Feeds the process and logs its output. Returns its status, which is empty if it still runs at `stop`.
std::optional<int> attend_to(ShellProcess& process, const HookCommand::Input& input, const std::stop_token& stop,
                             PrintedLines printed) {
  std::optional<int> status;
  for (std::optional<std::string> unsent = ""; !status && !stop.stop_requested();) {
    if (unsent && unsent->empty()) unsent = input();
    if (unsent) {
      unsent->erase(0, process.write(*unsent));
    } else {
      process.close_input();
    }
    // The pause also limits how fast a command can fill the log.
    std::this_thread::sleep_for(kHookPoll);
    status = process.status();
    printed.add(process.read());
  }
  printed.end_line();
  return status;
}

std::string describe_ending(int status) {
  constexpr int kShellFoundNoProgram = 127;
  if (WIFSIGNALED(status)) return fmt::format("was killed by signal {}", WTERMSIG(status));
  return fmt::format("failed with status {}{}", WEXITSTATUS(status),
                     WEXITSTATUS(status) == kShellFoundNoProgram ? ", as a program was not found" : "");
}

}  // namespace

bool HookCommand::run(const Input& input, const std::stop_token& stop, const std::string& occasion) const {
  try {
    ShellProcess process(text, environment.assignments());
    const std::optional<int> status = attend_to(process, input, stop, PrintedLines(option));
    if (status && *status != 0) {
      log::warn("the command of {}{} {}; the run is not affected", option, occasion, describe_ending(*status));
    }
    return status == 0;
  } catch (const std::exception& error) {
    log::warn("the command of {}{} cannot be started: {}; the run is not affected", option, occasion, error.what());
    return false;
  }
}

}  // namespace lockstep
