#pragma once

#include <optional>

#include "lockstep/checkpoint/run_lock.h"
#include "lockstep/config/config.h"
#include "lockstep/report/event_log.h"
#include "lockstep/report/metrics_log.h"
#include "lockstep/saved/run_files.h"

namespace lockstep {

/// The folder that a run writes to. Only rank 0 has one.
class RunFolder {
 public:
  struct Launch {
    int64_t steps_done = 0;
    bool is_new_run = false;  ///< The files in its way are first moved into a subfolder.
    Origin origin;
    std::vector<Path> damaged;  ///< Checkpoints to set aside.
    std::string host;
  };

  /// Makes the folder ready, and refuses one that cannot be written. It takes the folder's lock, unless it is given it.
  RunFolder(const Config& config, const Record& memory_plan, Launch launch, std::unique_ptr<RunLock> lock);

  const Path& path() const { return folder_; }
  /// False once it has been moved, removed or emptied.
  bool is_in_place() const;
  /// Goes on where the folder has been moved to, or makes it anew, and warns. No save may be under way.
  void find_again(int64_t step);

  MetricsLog& metrics() { return *metrics_; }
  /// To the metrics and to TensorBoard.
  void append(const Record& record);
  /// These two may run on another thread.
  void save(const Manifest& manifest, const CheckpointContents& contents) const;
  void prune(int64_t keep, int64_t keep_every_steps) const;
  void save_best(const Manifest& manifest, const CheckpointContents& contents) const;
  /// Empty if there is no sound one.
  std::optional<Manifest> best() const;
  /// So that the next evaluation is the best, whatever its value.
  void set_best_aside() const;
  /// And, first, the report.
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
  std::optional<File> anchor_;       // The open folder, by which it is found when it has been moved.
  std::optional<Path> linked_disk_;  // Where `checkpoints` leads, if it is a link.
  std::optional<MetricsLog> metrics_;
  std::optional<EventLog> events_;
};

}  // namespace lockstep
