#pragma once

#include <future>

#include "lockstep/core/stopwatch.h"
#include "lockstep/replica/machine.h"
#include "lockstep/train/run_folder.h"
#include "train/snapshot.h"

namespace lockstep {

/// Writes a run's checkpoints. All but the accessors, find_folder() and poll() are collective.
class Saver {
 public:
  /// `folder` is null except on rank 0.
  Saver(const Machine& machine, const Task& task, Replica& replica, const History& history,
        const hub::SourceMetadata& metadata, RunFolder* folder);

  /// By this rank's clock.
  bool is_due() const;
  /// A bound on the next save: from the slowest so far, or at first from a slow disk.
  double expected_seconds() const;

  /// With checkpoint.async it returns once the tensors are copied. Without `prune`, no older checkpoint is deleted.
  void save(int64_t step, bool prune);
  /// For a job that has failed: whether the step is now saved. It throws nothing that is shared.
  bool rescue(int64_t step);

  struct Best {
    int64_t step;
    double value;
  };
  void keep_if_best(int64_t step, const Record& metrics);
  /// Only rank 0 knows one from an earlier launch.
  const std::optional<Best>& best() const { return best_; }

  /// For rank 0. Follows a run folder that has been moved or removed.
  void find_folder(int64_t step);
  /// Throws if a save in the background has failed.
  void poll();
  /// Waits for a save in the background.
  void finish();

 private:
  /// Fails unless every replica has the same finite weights.
  void check_replicas(int64_t step) const;
  /// Collective. See Snapshot.
  CheckpointContents contents(bool all_copied);
  Manifest manifest(int64_t step) const;

  const Machine& machine_;
  const Cluster& cluster_;
  const Task& task_;
  Replica& replica_;
  const History& history_;
  const hub::SourceMetadata& metadata_;
  RunFolder* folder_;
  Stopwatch since_save_;
  std::optional<double> slowest_seconds_;
  std::optional<Best> best_;
  Snapshot snapshot_;
  std::future<double> writing_;  // Gives its seconds.
};

}  // namespace lockstep
