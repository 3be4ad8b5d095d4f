#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <thread>

#include "hooks/hook_command.h"
#include "lockstep/formats/file.h"

namespace lockstep {

/// Runs a command for each checkpoint, one at a time and in order. The destructor kills a command that still runs.
class CheckpointHook {
 public:
  explicit CheckpointHook(HookCommand command) : command_(std::move(command)) {}

  void announce(int64_t step, const Path& checkpoint);
  /// See Hooks::defer_pruning(). A stuck command must not fill the disk, so only the checkpoint being read and a few
  /// waiting ones are held. Any other loses its turn.
  bool defer_pruning(const Path& checkpoint);
  bool is_idle() const;

 private:
  struct Turn {
    int64_t step = 0;
    Path checkpoint;
    /// The open folder, if pruning has been deferred. It tells whether the path still means that checkpoint.
    std::shared_ptr<const File> to_prune;
  };

  void work(const std::stop_token& stop);
  std::optional<Turn> begin_turn();
  void end_turn();
  void skip(const std::deque<Turn>::iterator& turn);

  const HookCommand command_;
  mutable std::mutex mutex_;
  std::optional<Turn> current_;
  std::deque<Turn> waiting_;
  std::jthread thread_{std::bind_front(&CheckpointHook::work, this)};  // Last, as it uses the other members.
};

}  // namespace lockstep
