#pragma once

#include <future>

#include "lockstep/checkpoint/checkpoint.h"
#include "lockstep/cluster/cluster.h"

namespace lockstep {

/// Copies of tensors in the memory of rank 0's host. They stay allocated, since touching new pages takes longer than
/// copying.
class Snapshot {
 public:
  Snapshot(const Cluster& cluster, const TensorTypes& sharded) : cluster_(cluster), sharded_(sharded) {}

  /// Begins to allocate all the copies on another thread, so that the first save is as quick as the rest.
  void prepare(const CheckpointContents& contents);

  /// Collective. Gathers the sharded tensors, and with `all` also copies the others, so that training can continue.
  /// Returns a function with which rank 0 reads any of the tensors.
  decltype(CheckpointContents::read) take(const CheckpointContents& contents, bool all);

 private:
  void gather(const CheckpointContents& contents, const std::string& name, int64_t bytes);

  const Cluster& cluster_;
  const TensorTypes& sharded_;
  std::map<std::string, std::vector<std::byte>> copies_;
  std::future<void> preparing_;
};

}  // namespace lockstep
