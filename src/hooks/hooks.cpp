#include "lockstep/hooks/hooks.h"

#include <fmt/ranges.h>

#include <system_error>

#include "hooks/checkpoint_hook.h"
#include "hooks/stream_hook.h"
#include "lockstep/cluster/signals.h"
#include "lockstep/core/activity.h"
#include "lockstep/core/deadline.h"
#include "lockstep/core/log.h"

namespace lockstep {
namespace {

constexpr const char* kOnRecord = "--on-record";
constexpr const char* kOnCheckpoint = "--on-checkpoint";
constexpr const char* kOnEnd = "--on-end";

/// Returns null, with a warning, if there is no thread to be had.
template <class Hook, class... Arguments>
std::unique_ptr<Hook> start_hook(const HookCommand& command, const Arguments&... arguments) {
  try {
    return std::make_unique<Hook>(command, arguments...);
  } catch (const std::system_error& error) {
    log::warn("the command of {} cannot be started: {}; the run is not affected", command.option, error.what());
    return nullptr;
  }
}

}  // namespace

Hooks::Hooks(HookOptions options) : options_(std::move(options)), environment_(std::make_unique<HookEnvironment>()) {}

Hooks::~Hooks() = default;

void Hooks::set_run_folder(const Path& folder) { environment_->set_run_folder(folder); }

void Hooks::start() {
  if (options_.on_record) records_ = start_hook<StreamHook>({kOnRecord, *options_.on_record, *environment_});
  if (options_.on_checkpoint) {
    checkpoints_ = start_hook<CheckpointHook>({kOnCheckpoint, *options_.on_checkpoint, *environment_});
  }
}

void Hooks::on_record(const Record& record) {
  if (records_) records_->send(record.json());
}

void Hooks::on_checkpoint(int64_t step, const Path& checkpoint) {
  if (checkpoints_) checkpoints_->announce(step, checkpoint);
}

bool Hooks::defer_pruning(const Path& checkpoint) { return checkpoints_ && checkpoints_->defer_pruning(checkpoint); }

void Hooks::offer_summary(const std::string& summary) {
  if (!summary_) summary_ = summary;
}

void Hooks::finish() {
  if (records_) records_->close();
  if (options_.on_end && summary_) end_ = start_hook<StreamHook>({kOnEnd, *options_.on_end, *environment_}, *summary_);
  const auto running = [&] {
    std::vector<const char*> names;
    if (records_ && !records_->has_ended()) names.push_back(kOnRecord);
    if (checkpoints_ && !checkpoints_->is_idle()) names.push_back(kOnCheckpoint);
    if (end_ && !end_->has_ended()) names.push_back(kOnEnd);
    return names;
  };

  const activity::Phase phase("waiting for hooks");
  // A signal that has stopped the run does not end the wait, as the hooks have yet to see the last checkpoint.
  const bool was_signalled = stop_was_signalled();
  if (const auto names = running(); !names.empty()) {
    log::info("waiting up to {:g} s for {}", options_.timeout_seconds, fmt::join(names, ", "));
  }
  for (Deadline deadline(options_.timeout_seconds);
       !running().empty() && !deadline.has_passed() && stop_was_signalled() == was_signalled; activity::pulse()) {
    std::this_thread::sleep_for(kHookPoll);
  }
  for (const char* name : running()) {
    log::warn("the command of {} has not ended, and is killed{}", name,
              stop_was_signalled() == was_signalled ? "; to wait longer, raise --hook-timeout" : " at a stop signal");
  }
  records_.reset();
  checkpoints_.reset();
  end_.reset();
}

}  // namespace lockstep
