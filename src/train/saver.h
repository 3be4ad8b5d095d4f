#pragma once

#include <future>

#include "lockstep/core/stopwatch.h"
#include "lockstep/replica/machine.h"
#include "lockstep/train/run_folder.h"
#include "train/sharded_save.h"
#include "train/snapshot.h"

namespace lockstep {

/// Writes a run's checkpoints. All but the accessors, find_folder() and poll() are collective.
class Saver {
 public:
  /// `folder` is null except on rank 0.
  Saver(const Machine& machine, const Task& task, Replica& replica, const History& history, const Plateau& plateau,
        const Attachments& attachments, RunFolder* folder);

  /// Whether a timed save is due, by this rank's clock.
  bool is_due() const;
  /// An upper estimate of the next save's time: from the slowest save so far, or at first from a slow disk's speed.
  double expected_seconds() const;

  /// Saves a checkpoint, and deletes older ones only if `prune`. With checkpoint.async, returns once the tensors are
  /// copied.
  void save(int64_t step, bool prune);
  /// Tries to save after a failure, and returns whether the step is saved. Never throws a SharedError.
  bool rescue(int64_t step);

  struct Best {
    int64_t step;
    double value;
  };
  void keep_if_best(int64_t step, const Record& metrics);
  /// The best evaluation so far. Only rank 0 knows one from an earlier launch.
  const std::optional<Best>& best() const { return best_; }

  /// Follows a run folder that has been moved or removed. Only rank 0 calls this.
  void find_folder(int64_t step);
  /// Throws if a save in the background has failed.
  void poll();
  /// Commits a sharded save that has been written in the background. Call it after each step.
  void commit_if_written(int64_t step);
  /// Waits for a save in the background.
  void finish();
  /// Like finish(), for a job that has already failed. Never throws a SharedError.
  void finish_after_failure();

 private:
  bool is_sharded() const { return replica_.plan().options.sharding.is_on(); }
  /// Saves the model as it is now. In the background, a sharded save still has to be committed.
  void write(Manifest manifest, CheckpointDraft::Kind kind, bool in_background);
  std::unique_ptr<ShardedSave> begin_sharded(Manifest manifest, CheckpointContents contents, CheckpointDraft::Kind kind,
                                             bool in_background) const;
  void commit_pending();
  void delete_old() const;
  /// Prunes, and notes the time that the save has taken.
  void end_save();
  CheckpointContents contents() const;
  std::vector<Piece> own_pieces(const CheckpointContents& contents) const;
  Manifest manifest(int64_t step) const;

  const Machine& machine_;
  const Cluster& cluster_;
  const Task& task_;
  Replica& replica_;
  const History& history_;
  const Plateau& plateau_;
  const Attachments& attachments_;
  RunFolder* folder_;
  Stopwatch since_save_;
  std::optional<double> slowest_seconds_;
  std::optional<Best> best_;
  Snapshot snapshot_;
  // The save that is in progress: when it began, whether it prunes, and its work if it is in the background.
  Stopwatch since_start_of_save_;
  bool prunes_ = false;
  std::future<double> writing_;  // On rank 0, if nothing is sharded. Returns the save's duration in seconds.
  struct PendingSave {
    Manifest manifest;
    CheckpointContents contents;  // Reads from the snapshot.
    int64_t newest_step = 0;      // The run has gone on to this step.
    std::unique_ptr<ShardedSave> save;
  };
  std::optional<PendingSave> pending_;  // If the model is sharded.
};

}  // namespace lockstep
