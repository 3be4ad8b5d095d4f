#pragma once

#include <nccl.h>

#include <deque>
#include <functional>
#include <vector>

#include "backend/cuda/module/handles.h"
#include "lockstep/backend/cuda/module.h"
#include "lockstep/ops/reduction.h"

namespace lockstep::cuda {

/// Sums or gathers tensors over the ranks through NCCL, on a stream of its own. With one rank it does nothing.
class Communicator {
 public:
  /// Collective.
  Communicator(std::shared_ptr<const Ranks> ranks, double timeout_seconds);
  ~Communicator();
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;

  const Ranks& ranks() const { return *ranks_; }
  bool has_peers() const { return ranks_->size() > 1; }
  /// The timeout as stated, and as enforced. The watchdog fires first, because it can name the rank, the step and the
  /// phase.
  double timeout_seconds() const { return timeout_seconds_; }
  double deadline_seconds() const { return timeout_seconds_ + 2; }

  /// Collective. Makes NCCL's communicator for a group, unless there is one.
  void connect(RankGroup group);

  /// Starts a collective after the work that is on `compute` now. It runs beside the work that follows.
  void start(const Tensor& bucket, const ops::AllReduceStart& op, cudaStream_t compute);
  /// Makes the later work on `compute` wait for the oldest collective that has been started.
  void wait_for_oldest(cudaStream_t compute);
  /// Whether the device has done its own work and stands at such a wait. Nothing else tells a card that waits for the
  /// others from one that is slow or hangs.
  bool holds_up_the_device() const;

  /// Fails if NCCL has lost a connection.
  void check_health() const;
  /// For calls in which NCCL may wait for another rank, and cannot be polled: ends the job if `action` overruns.
  void with_deadline(const char* what, const std::function<void()>& action) const;

 private:
  struct Connection {
    RankGroup group;
    Handle<ncclComm_t, ncclCommDestroy> nccl;
  };

  /// Null if the group is not connected.
  ncclComm_t nccl_of(RankGroup group) const;
  void signal(bool held_up, cudaStream_t compute);

  std::shared_ptr<const Ranks> ranks_;
  double timeout_seconds_;
  Stream stream_;
  std::vector<Connection> connections_;  // All ranks come first. Empty with one rank.
  std::deque<Event> sums_;
  DeviceBytes held_up_on_device_;
  PinnedBytes held_up_;
  bool signalled_ = false;  // What was last put on the stream.
};

}  // namespace lockstep::cuda
