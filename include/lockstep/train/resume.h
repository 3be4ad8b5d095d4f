#pragma once

#include <memory>

#include "lockstep/checkpoint/checkpoint.h"
#include "lockstep/checkpoint/run_lock.h"
#include "lockstep/cluster/cluster.h"
#include "lockstep/tasks/task.h"
#include "lockstep/train/fit.h"

namespace lockstep {

enum class ResumePolicy : std::uint8_t {
  kIfUnchanged,  ///< Refuse a change to what is being trained.
  kEvenIfChanged,
  kNever,
};

/// Where a run starts. All ranks know the numbers; only rank 0 knows the rest.
struct StartingPoint {
  int64_t steps_done = 0;
  int64_t data_position = 0;
  EarlierChoices choices;  ///< Those that still apply.
  std::unique_ptr<Checkpoint> checkpoint;
  bool redefined = false;         ///< The model, data or optimizer is no longer the checkpoint's.
  std::vector<Path> damaged;      ///< Newer than the checkpoint.
  std::unique_ptr<RunLock> lock;  ///< If the folder exists.
};

/// Collective. Rank 0 looks into the run folder, changing nothing but its lock, and tells the others.
StartingPoint find_starting_point(const Cluster& cluster, const Task& task, ResumePolicy policy);

/// The threads of the launch that wrote the folder's newest readable manifest.
std::optional<int> threads_on_record(const Path& run_folder);

}  // namespace lockstep
