#include "cli/launch.h"

#include "cli/devices.h"
#include "lockstep/backend/cuda/loader.h"
#include "lockstep/cluster/launcher.h"
#include "lockstep/cluster/signals.h"
#include "lockstep/core/log.h"
#include "lockstep/saved/run_files.h"

namespace lockstep::cli {
namespace {

/// A token that changes whenever a checkpoint is saved. Empty if there is no checkpoint.
std::string progress_in(const Path& folder) {
  const std::optional<Path> newest = newest_checkpoint(folder);
  if (!newest) return "";
  return fmt::format("{} {}", newest->string(), std::filesystem::last_write_time(*newest).time_since_epoch().count());
}

/// Counts the card notes. The count grows whenever an engine is recorded for the next start to avoid.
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

}  // namespace

ExitStatus launch_with_restarts(const Invocation& invocation, const LaunchOptions& launch, const Path& run_folder,
                                int most_restarts) {
  const Placement placement{launch.ranks.value(), launch.hosts, launch.hostfile};
  std::vector<std::string> words = invocation.words;
  std::string progress = progress_in(run_folder);
  for (int restarts = 0;; ++restarts) {
    const std::size_t notes = count_card_notes();
    const int status = supervise_ranks(placement, words, invocation.since_launch, /*outlives_readers=*/true);
    if (!is_failure(status) || restarts == most_restarts) return static_cast<ExitStatus>(status);

    const std::string before = std::exchange(progress, progress_in(run_folder));
    const bool saved = progress != before && !progress.empty();
    if (saved) std::erase(words, "--fresh");  // The folder's content belongs to this run, so a restart must resume it.
    if (!saved && restarts > 0 && count_card_notes() == notes) {
      log::warn("giving up: the job has failed again without saving a checkpoint");
      return static_cast<ExitStatus>(status);
    }
    log::warn("the job failed with status {}; restart {} of {}", status, restarts + 1, most_restarts);
  }
}

std::optional<ExitStatus> launch_if_needed(const Invocation& invocation, const LaunchOptions& launch,
                                           const ComputeOptions& compute, bool outlives_readers) {
  const Cluster& cluster = invocation.cluster;
  if (Cluster::launched()) {
    cluster.together([&] {
      if (launch.ranks.value_or(cluster.size()) == cluster.size()) return;
      refuse("--ranks is {}, but the launcher started {}; leave --ranks out", *launch.ranks, cluster.size());
    });
    return {};
  }
  const Placement placement{launch.ranks ? *launch.ranks : default_ranks(compute), launch.hosts, launch.hostfile};
  if (placement.ranks == 1 && !placement.spans_hosts()) return {};
  return static_cast<ExitStatus>(
      supervise_ranks(placement, invocation.words, invocation.since_launch, outlives_readers));
}

}  // namespace lockstep::cli
