#include "hooks/shell_process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <thread>
#include <utility>

#include "lockstep/core/error.h"
#include "lockstep/core/stopwatch.h"

namespace lockstep {
namespace {

/// What posix_spawn() sets up in the child. Unlike fork(), that call copies no memory, which MPI and CUDA may have
/// pinned.
struct SpawnSettings {
  SpawnSettings(int input, int output) {
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, output, STDERR_FILENO);
    // MPI and the standard streams open files without O_CLOEXEC, and glibc has closefrom() only from 2.34 on.
    std::error_code error;
    for (std::filesystem::directory_iterator entry("/proc/self/fd", error); entry != end(entry);
         entry.increment(error)) {
      const int descriptor = std::atoi(entry->path().filename().c_str());
      if (descriptor > STDERR_FILENO) posix_spawn_file_actions_addclose(&files, descriptor);
    }

    posix_spawnattr_init(&attributes);
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);
  }
  ~SpawnSettings() {
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
  }
  SpawnSettings(const SpawnSettings&) = delete;
  SpawnSettings& operator=(const SpawnSettings&) = delete;

  posix_spawn_file_actions_t files{};
  posix_spawnattr_t attributes{};
};

std::vector<char*> null_terminated(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

}  // namespace

ShellProcess::Pipe::Pipe(int our_end) {
  if (pipe2(ends_.data(), O_CLOEXEC) != 0) fail("{}", std::strerror(errno));
  fcntl(ends_[our_end], F_SETFL, O_NONBLOCK);
}

ShellProcess::Pipe::~Pipe() {
  close_end(kRead);
  close_end(kWrite);
}

void ShellProcess::Pipe::close_end(int end) {
  if (ends_[end] >= 0) close(std::exchange(ends_[end], -1));
}

ShellProcess::ShellProcess(std::string command, std::vector<std::string> environment) {
  const SpawnSettings settings(input_[Pipe::kRead], output_[Pipe::kWrite]);
  std::vector<std::string> words{"sh", "-c", std::move(command)};
  const int error = posix_spawn(&id_, "/bin/sh", &settings.files, &settings.attributes, null_terminated(words).data(),
                                null_terminated(environment).data());
  if (error != 0) fail("{}", std::strerror(error));
  input_.close_end(Pipe::kRead);
  output_.close_end(Pipe::kWrite);
}

ShellProcess::~ShellProcess() {
  constexpr double kSecondsToDie = 2;  // A process that is stuck in the kernel may never die.
  if (status()) return;
  kill(-id_, SIGKILL);
  for (const Stopwatch age; !status() && age.seconds() < kSecondsToDie;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

std::size_t ShellProcess::write(std::string_view text) const {
  return std::max<ssize_t>(0, ::write(input_[Pipe::kWrite], text.data(), text.size()));
}

std::string ShellProcess::read() const {
  constexpr std::size_t kPipeBytes = 65536;
  std::string text(kPipeBytes, '\0');
  text.resize(std::max<ssize_t>(0, ::read(output_[Pipe::kRead], text.data(), text.size())));
  return text;
}

std::optional<int> ShellProcess::status() {
  // waitpid() fails if we were started with SIGCHLD ignored. The command has then ended, and its status is lost.
  if (int code = 0; !status_ && waitpid(id_, &code, WNOHANG) != 0) status_ = code;
  return status_;
}

}  // namespace lockstep
