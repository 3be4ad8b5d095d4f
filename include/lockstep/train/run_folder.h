#pragma once

#include <optional>
#include <type_traits>

#include "lockstep/checkpoint/checkpoint.h"
#include "lockstep/checkpoint/run_lock.h"
#include "lockstep/report/event_log.h"
#include "lockstep/report/metrics_log.h"
#include "lockstep/report/page.h"

namespace lockstep {

/// Names in a run folder.
constexpr const char* kCheckpoints = "checkpoints";
constexpr const char* kConfig = "config.json";

/// Oldest first.
std::vector<Path> checkpoints_of(const Path& run_folder);

/// The newest checkpoint of a run folder.
std::optional<Path> newest_checkpoint(const Path& run_folder);

/// What `read` gives for the newest checkpoint in which it meets no damage. It is for resuming to report the others.
template <typename Read>
std::invoke_result_t<Read, const Path&> read_newest_sound(const Path& run_folder, Read read) {
  for (std::vector<Path> folders = checkpoints_of(run_folder); !folders.empty(); folders.pop_back()) {
    try {
      return read(folders.back());
    } catch (const DamagedCheckpoint&) {
      continue;
    }
  }
  return {};
}

/// The checkpoint that a MODEL argument means: a checkpoint folder itself, or a run folder's newest.
Path find_model(const Path& model);

/// The line in summary.json. Empty if there is none.
std::string read_summary(const Path& run_folder);

/// Refuses a folder that no run has written to.
RunOnRecord read_run(const Path& run_folder);

/// The folder that a run writes to. Only rank 0 has one.
class RunFolder {
 public:
  /// Makes the folder ready for a run that has done `steps_done` steps, and refuses one that cannot be written.
  /// A run that starts at step 0 first moves the files in its way into a subfolder.
  /// It takes the folder's lock, unless it is given it. The `damaged` checkpoints are set aside.
  RunFolder(const Config& config, const Record& memory_plan, int64_t steps_done, bool fresh,
            std::span<const Path> damaged, std::unique_ptr<RunLock> lock, const std::string& host);

  MetricsLog& metrics() { return *metrics_; }
  /// To the metrics and to TensorBoard.
  void append(const Record& record);
  /// These two may run on another thread.
  void save(const Manifest& manifest, const CheckpointContents& contents) const;
  void prune(int64_t keep, int64_t keep_every_steps) const;
  void save_best(const Manifest& manifest, const CheckpointContents& contents) const;
  /// Empty if there is no sound checkpoint that is best in that metric.
  std::optional<double> best_value(const std::string& metric) const;
  /// And, first, the report.
  void write_summary(const Record& summary) const;

 private:
  Path folder_;
  std::unique_ptr<RunLock> lock_;
  std::optional<MetricsLog> metrics_;
  std::optional<EventLog> events_;
};

}  // namespace lockstep
