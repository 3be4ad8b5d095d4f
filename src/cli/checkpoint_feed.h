#pragma once

#include <memory>

#include "lockstep/core/stopwatch.h"
#include "lockstep/saved/saved_model.h"

namespace lockstep::cli {

/// A run's checkpoints as they appear, for `eval --watch`. It waits through a stop, and follows --fresh.
class CheckpointFeed {
 public:
  /// The folder need not exist yet. Refuses a path that cannot become a run folder.
  explicit CheckpointFeed(Path run_folder);

  /// Waits for the next. Null once the run is complete and has no more; fails once it has failed and has no more.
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
