#pragma once

#include <array>

namespace lockstep {

/// Forwards a child's output to one of this process's standard streams, if that is a pipe or a socket. mpirun ends the
/// job when such a stream's reader is gone, and log::pass_on() does not. A terminal stays connected to the child, for
/// the progress bar, but in non-blocking mode, because mpirun prints a line before it forwards a signal.
class Relay {
 public:
  /// Construct the relay before the fork.
  Relay(int stream, bool wanted);
  ~Relay();
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;

  /// Called in the child, to redirect its stream.
  void take_over_the_stream() const;
  /// Called in the parent, to forward the output that has arrived so far. Does not block.
  void pass_on() const;

 private:
  int stream_;
  bool wanted_;
  std::array<int, 2> pipe_{-1, -1};
};

}  // namespace lockstep
