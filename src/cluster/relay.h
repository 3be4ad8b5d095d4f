#pragma once

#include <array>

namespace lockstep {

/// Stands between a child and one of this process's standard streams, where that is a pipe or a socket. mpirun ends the
/// job when the reader of such a stream is gone, and log::pass_on() does not. A terminal stays the child's, for the
/// progress bar, but cannot block it: mpirun prints a line before it passes a signal on.
class Relay {
 public:
  /// Call it before the fork.
  Relay(int stream, bool wanted);
  ~Relay();
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;

  /// In the child.
  void take_over_the_stream() const;
  /// In the parent. It passes on what has come so far, and does not wait.
  void pass_on() const;

 private:
  int stream_;
  bool wanted_;
  std::array<int, 2> pipe_{-1, -1};
};

}  // namespace lockstep
