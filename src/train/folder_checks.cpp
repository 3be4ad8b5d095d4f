#include "train/folder_checks.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/saved/run_files.h"

namespace lockstep {

namespace fs = std::filesystem;

void refuse_stranded_checkpoints(const Cluster& cluster, const Path& folder) {
  cluster.together([&] {
    // Another host need not be able to read the folder at all.
    if (std::error_code unreadable;
        cluster.is_root() || fs::is_empty(folder / kCheckpoints, unreadable) || unreadable) {
      return;
    }
    if (const auto newest = newest_checkpoint(folder)) {
      refuse(
          "it has {}, and the first host has no checkpoint there; copy the folder to the first host, put this host "
          "first, or pass --fresh",
          newest->string());
    }
  });
}

void check_visibility(const Cluster& cluster, const Path& folder) {
  if (cluster.size() == 1) return;
  // Use a new name, because NFS caches for a while that a name does not exist.
  const Path probe = cluster.broadcast(temporary_name(folder / "probe").string());
  cluster.on_root([&] { File::create(probe).finish(); });
  std::error_code ignored;
  const std::vector<std::string> answers = cluster.gather(fs::exists(probe, ignored) ? "" : cluster.host());
  if (cluster.is_root()) fs::remove(probe, ignored);

  std::set<std::string> blind(answers.begin(), answers.end());
  blind.erase("");
  if (blind.empty()) return;
  log::warn("{} cannot be seen from {}. The run is saved on {} alone, so resume it with that host first",
            folder.string(), fmt::join(blind, ", "), cluster.host());
}

void reclaim_space(const Path& folder) {
  try {
    remove_temporaries(folder / kCheckpoints);
  } catch (const fs::filesystem_error&) {
    // The folder may not exist yet. RunFolder hits any other error again, and reports it.
  }
}

void check_free_space(const Path& folder, int64_t checkpoint_bytes, const CheckpointConfig& config, bool resumes) {
  Path existing = folder / kCheckpoints;  // This may be a symlink to another disk.
  std::error_code unknown;
  while (!fs::exists(existing, unknown) && existing.has_relative_path()) existing = existing.parent_path();
  const fs::space_info space = fs::space(existing, unknown);
  if (unknown || space.capacity == 0) return;  // Not every filesystem reports its space.

  const auto free_bytes = static_cast<int64_t>(space.available);
  if (free_bytes < checkpoint_bytes) {
    refuse("output_dir {} has {} free, and a checkpoint takes {}; make room, or choose another with --output",
           folder.string(), format_bytes(free_bytes), format_bytes(checkpoint_bytes));
  }
  // An old checkpoint is deleted only after the new one is complete. An earlier run's checkpoints are set aside, and
  // never free any space.
  const int64_t kept = resumes ? std::min<int64_t>(config.keep, std::ssize(checkpoints_of(folder))) : 0;
  const bool lacks_best = config.best && !(resumes && is_checkpoint(folder / kCheckpoints / kBestCheckpoint));
  const int64_t to_come = config.keep - kept + 1 + (lacks_best ? 1 : 0);
  if (free_bytes / checkpoint_bytes < to_come) {
    log::warn("{} has {} free, too little for {} of {}; make room, or lower checkpoint.keep", folder.string(),
              format_bytes(free_bytes), count_of(to_come, "more checkpoint"), format_bytes(checkpoint_bytes));
  }
}

}  // namespace lockstep
