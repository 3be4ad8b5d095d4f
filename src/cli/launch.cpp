#include "cli/launch.h"

#include "cli/devices.h"
#include "cli/setup.h"
#include "lockstep/backend/cuda/loader.h"
#include "lockstep/cluster/launcher.h"
#include "lockstep/cluster/signals.h"
#include "lockstep/core/log.h"
#include "lockstep/train/run_files.h"

namespace lockstep::cli {
namespace {

/// Changes whenever a checkpoint is saved. Empty if there is none.
std::string progress_in(const Path& folder) {
  const std::optional<Path> newest = newest_checkpoint(folder);
  if (!newest) return "";
  return fmt::format("{} {}", newest->string(), std::filesystem::last_write_time(*newest).time_since_epoch().count());
}

/// Grows whenever an engine is noted that the next start will pass over.
std::size_t count_card_notes() {
  std::size_t count = 0;
  std::error_code no_such_folder;
  for (const Path& file : std::filesystem::directory_iterator(cuda::notes_folder(), no_such_folder)) {
    count += cuda::CardNotes(file).read().size();
  }
  return count;
}

bool is_failure(int status) {
  const auto is = [&](ExitStatus known) { return status == static_cast<int>(known); };
  return !is(ExitStatus::kDone) && !is(ExitStatus::kRefused) && !is(ExitStatus::kInterrupted) && !stop_was_signalled();
}

int train_with_restarts(const Arguments& arguments, const Placement& placement, std::vector<std::string> words) {
  const std::optional<Path> folder = read_config(arguments).output_dir;
  if (!folder) refuse("--restarts needs checkpoints, but output_dir is null; pass --output");
  std::string progress = progress_in(*folder);
  for (int restarts = 0;; ++restarts) {
    const std::size_t notes = count_card_notes();
    const int status = supervise_ranks(placement, words, arguments.since_launch, /*outlives_readers=*/true);
    if (!is_failure(status) || restarts == arguments.restarts) return status;

    const std::string before = std::exchange(progress, progress_in(*folder));
    const bool saved = progress != before && !progress.empty();
    if (saved) std::erase(words, "--fresh");  // What is in the folder is now this run's.
    if (!saved && restarts > 0 && count_card_notes() == notes) {
      log::warn("giving up: the job has failed again without saving a checkpoint");
      return status;
    }
    log::warn("the job failed with status {}; restart {} of {}", status, restarts + 1, arguments.restarts);
  }
}

}  // namespace

std::optional<ExitStatus> launch_if_needed(const Arguments& arguments, std::vector<std::string> words) {
  if (arguments.list) return {};
  const Placement placement{arguments.ranks ? *arguments.ranks : default_ranks(arguments), arguments.hosts,
                            arguments.hostfile};
  if (arguments.restarts > 0)
    return static_cast<ExitStatus>(train_with_restarts(arguments, placement, std::move(words)));
  if (placement.ranks == 1 && !placement.spans_hosts()) return {};
  return static_cast<ExitStatus>(
      supervise_ranks(placement, words, arguments.since_launch, /*outlives_readers=*/arguments.command == run_train));
}

}  // namespace lockstep::cli
