#include "hooks/stream_hook.h"

#include <utility>

#include "lockstep/core/log.h"
#include "lockstep/core/units.h"

namespace lockstep {

StreamHook::StreamHook(HookCommand command) : command_(std::move(command)) {}

StreamHook::StreamHook(HookCommand command, const std::string& only_line)
    : command_(std::move(command)), queued_(only_line + "\n"), is_closed_(true) {}

void StreamHook::send(const std::string& line) {
  constexpr int64_t kMostQueuedBytes = 4 * kMebibyte;
  const std::lock_guard lock(mutex_);
  if (has_ended_) return;
  if (std::ssize(queued_) < kMostQueuedBytes) {
    queued_ += line + "\n";
  } else if (++dropped_lines_ == 1) {
    log::warn(
        "the command of {} is {} behind, and misses the records that come until it catches up; make it read faster, or "
        "raise train.log_every",
        command_.option, format_bytes(kMostQueuedBytes));
  }
}

void StreamHook::close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  if (dropped_lines_ > 0)
    log::warn("the command of {} has missed {}", command_.option, count_of(dropped_lines_, "record"));
}

void StreamHook::work(const std::stop_token& stop) {
  const auto next_lines = [&]() -> std::optional<std::string> {
    const std::lock_guard lock(mutex_);
    if (is_closed_ && queued_.empty()) return {};
    return std::exchange(queued_, "");
  };
  const bool succeeded = command_.run(next_lines, stop);
  const std::lock_guard lock(mutex_);
  if (succeeded && !is_closed_) {
    log::warn(
        "the command of {} has ended before the run, and is not started again; make it read to the end of its input",
        command_.option);
  }
  has_ended_ = true;
}

}  // namespace lockstep
