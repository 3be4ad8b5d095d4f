#pragma once

#include <optional>

#include "lockstep/checkpoint/checkpoint.h"
#include "lockstep/report/metrics_log.h"

namespace lockstep {

/// The newest checkpoint of a run folder.
std::optional<Path> newest_checkpoint(const Path& run_folder);

/// The checkpoint that a MODEL argument means: a checkpoint folder itself, or a run folder's newest.
Path find_model(const Path& model);

/// The line in summary.json. Empty if there is none.
std::string read_summary(const Path& run_folder);

/// The folder that a run writes to. Only rank 0 has one.
class RunFolder {
 public:
  /// Makes the folder ready for a run that has done `steps_done` steps, and refuses one that cannot be written.
  /// A run that starts at step 0 first moves the files in its way into a subfolder.
  RunFolder(Path folder, const Config& config, int64_t steps_done, bool fresh);

  MetricsLog& metrics() { return *metrics_; }
  /// The metrics so far become durable first, so that no checkpoint is ahead of its log.
  void save(const Manifest& manifest, const CheckpointContents& contents);
  void prune(int64_t keep) const;
  void write_summary(const Record& summary) const;

 private:
  Path folder_;
  std::optional<MetricsLog> metrics_;
};

}  // namespace lockstep
