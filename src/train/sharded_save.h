#pragma once

#include <future>
#include <memory>

#include "lockstep/checkpoint/tensor_files.h"
#include "lockstep/cluster/cluster.h"
#include "lockstep/graph/state.h"
#include "lockstep/train/run_folder.h"

namespace lockstep {

/// One save of a sharded model. Rank 0 makes the files, each rank writes its shares into them, and after a barrier
/// rank 0 commits. A rank that cannot see the folder sends its shares to rank 0. All functions are collective.
class ShardedSave {
 public:
  /// Starts the save. `draft` is null except on rank 0. If `in_background`, each rank writes on another thread, so
  /// `contents` must read from a snapshot.
  ShardedSave(const Cluster& cluster, const StateTable& states, std::unique_ptr<CheckpointDraft> draft,
              CheckpointContents contents, bool in_background);

  /// Whether every rank has ended its writing, well or not.
  bool is_written() const;
  /// Whether the files are no longer where they were begun, since the run folder has been moved or removed.
  bool is_astray() const { return cluster_.broadcast_flag(draft_ && !is_present(folder_)); }
  /// Waits for all ranks, and commits. If any rank has failed, all throw. `folder` is null except on rank 0.
  void commit(const RunFolder* folder);

 private:
  /// Reads this rank's pieces, and writes them if it sees the folder. Returns their checksums.
  std::vector<std::uint32_t> write_own_pieces() const;
  /// Has rank 0 write the pieces of a rank that cannot see the folder.
  void relay(int from) const;
  /// Like Cluster::together(), with an error worded as this checkpoint's.
  void together(const std::function<void()>& action) const;

  const Cluster& cluster_;
  const StateTable& states_;
  std::unique_ptr<CheckpointDraft> draft_;
  CheckpointContents contents_;
  TensorFiles files_{contents_};
  Path folder_;
  bool sees_folder_ = false;
  std::future<std::vector<std::uint32_t>> writing_;  // Last, so that its thread ends before the rest is destroyed.
};

}  // namespace lockstep
