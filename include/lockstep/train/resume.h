#pragma once

#include <memory>

#include "lockstep/checkpoint/checkpoint.h"
#include "lockstep/checkpoint/run_lock.h"
#include "lockstep/cluster/cluster.h"
#include "lockstep/plan/memory_fitting.h"
#include "lockstep/saved/run_files.h"
#include "lockstep/tasks/task.h"

namespace lockstep {

enum class ResumePolicy : std::uint8_t {
  kIfUnchanged,  ///< Refuse a change to what is being trained.
  kEvenIfChanged,
  kNever,
};

/// What the command line says about where to start.
struct ResumeOptions {
  ResumePolicy policy = ResumePolicy::kIfUnchanged;
  Origin origin;  ///< `origin.config` is empty if the command names the run folder's own config.
};

/// Where a run starts. All ranks know the first part; only rank 0 knows the rest.
struct StartingPoint {
  int64_t steps_done = 0;
  int64_t data_position = 0;
  EarlierChoices choices;  ///< The earlier choices that still apply.
  bool branches = false;   ///< The checkpoint belongs to another run.
  bool is_done = false;    ///< The run has already reached this launch's last step, and written its summary.

  std::unique_ptr<Checkpoint> checkpoint;
  Origin origin;
  bool extends_completed_run = false;
  /// The learning rates differ from those with which the checkpoint's job would have continued.
  bool has_other_rates = false;
  bool has_other_losses = false;  ///< New losses cannot be compared with the recorded ones.
  std::vector<Path> damaged;      ///< Damaged checkpoints that are newer than the chosen one.
  std::unique_ptr<RunLock> lock;  ///< Held if the run folder exists.
};

/// Collective. Rank 0 looks into the run folder, changing nothing but its lock, and tells the others. The launch is to
/// end at `last_step`.
StartingPoint find_starting_point(const Cluster& cluster, const Task& task, const ResumeOptions& options,
                                  int64_t last_step);

/// The checkpoint that a launch will start from, judged without reading weights. Empty if it starts at step 0.
std::optional<Path> checkpoint_to_start_from(const std::optional<Path>& run_folder, const ResumeOptions& options);

}  // namespace lockstep
