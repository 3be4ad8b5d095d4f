#pragma once

#include <memory>

#include "lockstep/core/stopwatch.h"
#include "lockstep/saved/saved_model.h"

namespace lockstep::cli {

/// Yields a run's checkpoints as they appear, for `eval --watch`. Keeps waiting while the run is stopped, and follows a
/// restart with --fresh.
class CheckpointFeed {
 public:
  /// The folder need not exist yet. Refuses a path that cannot become a run folder.
  explicit CheckpointFeed(Path run_folder);

  /// Waits for the next checkpoint. With none left, returns null if the run is complete, and throws if it has failed.
  std::unique_ptr<SavedModel> next();

 private:
  std::unique_ptr<SavedModel> open_unseen();
  void check_heartbeat();

  Path run_folder_;
  bool was_there_ = false;
  int64_t last_step_ = 0;
  std::filesystem::file_time_type latest_time_ = std::filesystem::file_time_type::min();
  std::string heartbeat_;
  Stopwatch since_beat_;
};

}  // namespace lockstep::cli
