#pragma once

#include <optional>

#include "lockstep/checkpoint/run_lock.h"
#include "lockstep/config/config.h"
#include "lockstep/hooks/hooks.h"
#include "lockstep/report/event_log.h"
#include "lockstep/report/metrics_log.h"
#include "lockstep/saved/run_files.h"

namespace lockstep {

/// The folder that a run writes to. Only rank 0 has one.
class RunFolder {
 public:
  struct Launch {
    int64_t steps_done = 0;
    bool is_new_run = false;  ///< Files that the run would overwrite are first moved into a subfolder.
    Origin origin;
    std::vector<Path> damaged;  ///< Checkpoints to set aside.
    std::string host;
  };

  /// Prepares the folder, and refuses one that cannot be written. Takes the folder's lock if `lock` is null.
  /// `hooks` is told of each checkpoint.
  RunFolder(const Config& config, const Record& memory_plan, Launch launch, std::unique_ptr<RunLock> lock,
            Hooks& hooks);

  const Path& path() const { return folder_; }
  /// False once the folder has been moved, removed or emptied.
  bool is_in_place() const;
  /// Follows the folder to where it was moved, or creates it again, and warns. No save may be in progress.
  void find_again(int64_t step);

  MetricsLog& metrics() { return *metrics_; }
  /// Appends a record to the metrics log and to TensorBoard's events.
  void append(const Record& record);
  /// begin_checkpoint(), finish_checkpoint() and prune() may run on another thread.
  std::unique_ptr<CheckpointDraft> begin_checkpoint(Manifest manifest, CheckpointDraft::Kind kind) const;
  /// Runs `commit`, which returns the checkpoint's path, if this job still holds the folder. Then tells the hooks.
  void finish_checkpoint(const CheckpointDraft& draft, const std::function<Path()>& commit) const;
  void prune(int64_t keep, int64_t keep_every_steps) const;
  /// The best checkpoint's manifest. Empty if it is missing or damaged.
  std::optional<Manifest> best() const;
  /// Sets the best checkpoint aside, so that the next evaluation becomes the best whatever its value.
  void set_best_aside() const;
  /// Writes the HTML report, and then the summary.
  void write_summary(const Record& summary) const;

 private:
  void make_and_lock();
  void write_descriptions() const;
  void mend_link() const;

  Path folder_;
  std::string config_;
  std::string memory_plan_;
  Launch launch_;
  std::unique_ptr<RunLock> lock_;
  Hooks& hooks_;
  std::optional<File> anchor_;       // The open folder, through which it is found after a move.
  std::optional<Path> linked_disk_;  // Where `checkpoints` leads, if it is a link.
  std::optional<MetricsLog> metrics_;
  std::optional<EventLog> events_;
};

}  // namespace lockstep
