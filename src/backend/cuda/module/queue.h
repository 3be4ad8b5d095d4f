#pragma once

#include <deque>

#include "backend/cuda/module/communicator.h"
#include "lockstep/core/deadline.h"

namespace lockstep::cuda {

/// The stream on which a rank computes, and the only way in which the host waits for it. A wait polls, because a dead
/// rank leaves an all-reduce on the device for ever, and CUDA's own waits with it.
class Queue {
 public:
  explicit Queue(const Communicator& communicator) : communicator_(communicator) {}

  cudaStream_t stream() const { return stream_.get(); }

  /// Fails on a fault of the device or of NCCL, and at the deadline.
  void wait(const Event& event) const { wait(event, communicator_.deadline_seconds()); }
  void wait(const Event& event, double seconds) const;
  /// Waits for all that is on the stream. Each program gets a deadline of its own.
  void drain();
  /// Call this after launching a program, so that the host never runs so far ahead that a launch would block.
  void count_program();

 private:
  /// Whether the event has completed. If it has not, the call sleeps briefly before it returns.
  bool poll(const Event& event, Deadline& deadline, double seconds) const;

  const Communicator& communicator_;
  Stream stream_ = make_stream();
  std::deque<Event> programs_;  // An event at the end of each program that may still be running.
};

}  // namespace lockstep::cuda
