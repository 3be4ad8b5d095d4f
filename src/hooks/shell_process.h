#pragma once

#include <sys/types.h>

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

/// A shell command with a pipe to its input, and one from its output and errors. No call blocks. The command has
/// default signals, none of our other files, and a process group of its own, which a terminal's Ctrl-C does not reach.
class ShellProcess {
 public:
  /// Throws if the shell cannot be started.
  ShellProcess(std::string command, std::vector<std::string> environment);
  /// Kills the command's process group, unless the command has ended.
  ~ShellProcess();
  ShellProcess(const ShellProcess&) = delete;
  ShellProcess& operator=(const ShellProcess&) = delete;

  /// Returns the number of bytes that the pipe has taken. SIGPIPE must be ignored.
  std::size_t write(std::string_view text) const;
  void close_input() { input_.close_end(Pipe::kWrite); }
  /// What the command has printed since the last call, up to the size of a pipe.
  std::string read() const;
  /// The status as waitpid() gives it, once the command has ended.
  std::optional<int> status();

 private:
  class Pipe {
   public:
    static constexpr int kRead = 0;
    static constexpr int kWrite = 1;

    /// Our end does not block, and the command's end does.
    explicit Pipe(int our_end);
    ~Pipe();
    Pipe(const Pipe&) = delete;
    Pipe& operator=(const Pipe&) = delete;

    int operator[](int end) const { return ends_[end]; }
    void close_end(int end);

   private:
    std::array<int, 2> ends_{-1, -1};
  };

  Pipe input_{Pipe::kWrite};
  Pipe output_{Pipe::kRead};
  pid_t id_ = 0;
  std::optional<int> status_;
};

}  // namespace lockstep
