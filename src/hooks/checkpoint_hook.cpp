#include "hooks/checkpoint_hook.h"

#include <algorithm>
#include <utility>

#include "lockstep/checkpoint/checkpoint.h"
#include "lockstep/core/log.h"
#include "lockstep/report/record.h"

namespace lockstep {
namespace {

constexpr std::size_t kMostWaitingTurns = 100;
/// The most that waiting checkpoints may take of the disk after pruning would have deleted them.
constexpr int64_t kMostHeldBytes = 1024 * kMebibyte;

int64_t bytes_in_checkpoint(const Path& checkpoint) {
  int64_t bytes = 0;
  for (const auto& entry : std::filesystem::directory_iterator(checkpoint)) {
    if (entry.is_regular_file()) bytes += static_cast<int64_t>(entry.file_size());
  }
  return bytes;
}

}  // namespace

void CheckpointHook::announce(int64_t step, const Path& checkpoint) {
  const std::lock_guard lock(mutex_);
  // A new best checkpoint has replaced the one that may still be waiting under the same name.
  std::erase_if(waiting_, [&](const Turn& turn) { return turn.checkpoint == checkpoint; });
  if (waiting_.size() == kMostWaitingTurns) skip(waiting_.begin());
  waiting_.push_back({step, checkpoint});
}

bool CheckpointHook::defer_pruning(const Path& checkpoint) {
  const std::lock_guard lock(mutex_);
  if (!is_present(checkpoint)) return true;  // Its turn has ended since the caller listed it.
  const auto hold = [&](Turn& turn) {
    turn.to_prune = std::make_shared<const File>(File::open(checkpoint));
    return true;
  };
  if (current_ && current_->checkpoint == checkpoint) return hold(*current_);
  const auto turn = std::ranges::find(waiting_, checkpoint, &Turn::checkpoint);
  if (turn == waiting_.end()) return false;
  if ((turn - waiting_.begin() + 1) * bytes_in_checkpoint(checkpoint) <= kMostHeldBytes) return hold(*turn);
  skip(turn);
  return false;
}

bool CheckpointHook::is_idle() const {
  const std::lock_guard lock(mutex_);
  return !current_ && waiting_.empty();
}

void CheckpointHook::work(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    const std::optional<Turn> turn = begin_turn();
    if (!turn) {
      std::this_thread::sleep_for(kHookPoll);
      continue;
    }
    std::optional line = Record{{"step", turn->step}, {"checkpoint", turn->checkpoint.string()}}.json() + "\n";
    command_.run([&] { return std::exchange(line, std::nullopt); }, stop, fmt::format(" for step {}", turn->step));
    end_turn();
  }
  while (begin_turn()) end_turn();  // Prunes what was held for commands that will not run.
}

std::optional<CheckpointHook::Turn> CheckpointHook::begin_turn() {
  const std::lock_guard lock(mutex_);
  if (waiting_.empty()) return {};
  current_ = std::move(waiting_.front());
  waiting_.pop_front();
  return current_;
}

void CheckpointHook::end_turn() {
  std::unique_lock lock(mutex_);
  if (const Turn turn = current_.value(); turn.to_prune) {
    lock.unlock();  // Deleting may take long, and a save must not wait for it.
    try {
      if (turn.to_prune->is_at(turn.checkpoint)) prune_checkpoint(turn.checkpoint);
    } catch (const std::exception& error) {
      log::warn("an old checkpoint could not be deleted: {}", error.what());
    }
    lock.lock();
  }
  current_.reset();
}

void CheckpointHook::skip(const std::deque<Turn>::iterator& turn) {
  log::warn("the command of {} is too far behind, and skips step {}; make it faster, or save less often",
            command_.option, turn->step);
  waiting_.erase(turn);
}

}  // namespace lockstep
