#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "hooks/hook_command.h"
#include "lockstep/core/integer.h"

namespace lockstep {

/// A command that is started once, and reads lines. The destructor kills it if it still runs.
class StreamHook {
 public:
  /// Starts the command, whose input is what send() gives.
  explicit StreamHook(HookCommand command);
  /// Starts the command, whose whole input is this line.
  StreamHook(HookCommand command, const std::string& only_line);

  /// Queues a line, or drops it if the command is too far behind or has ended.
  void send(const std::string& line);
  /// Ends the input after the queued lines.
  void close();
  bool has_ended() const { return has_ended_; }

 private:
  void work(const std::stop_token& stop);

  const HookCommand command_;
  std::mutex mutex_;
  std::string queued_;
  int64_t dropped_lines_ = 0;
  bool is_closed_ = false;
  std::atomic<bool> has_ended_ = false;
  std::jthread thread_{std::bind_front(&StreamHook::work, this)};  // Last, as it uses the other members.
};

}  // namespace lockstep
