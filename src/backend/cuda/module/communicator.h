#pragma once

#include <nccl.h>

#include <deque>
#include <functional>

#include "backend/cuda/module/handles.h"
#include "lockstep/backend/cuda/module.h"

namespace lockstep::cuda {

/// Sums buckets over the ranks through NCCL, on a stream of its own. With one rank it does nothing.
class Communicator {
 public:
  /// Collective.
  Communicator(std::shared_ptr<const Ranks> ranks, double timeout_seconds);
  ~Communicator();
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;

  const Ranks& ranks() const { return *ranks_; }
  bool has_peers() const { return ranks_->size() > 1; }
  /// As stated, and as enforced: the watchdog goes first, because it can tell which rank the others are waiting for.
  double timeout_seconds() const { return timeout_seconds_; }
  double deadline_seconds() const { return timeout_seconds_ + (has_peers() ? 2 : 0); }

  /// The sum starts after what is on `compute` now, and runs beside what follows.
  void start_sum(const Tensor& bucket, cudaStream_t compute);
  /// What follows on `compute` runs after the oldest sum.
  void await_oldest_sum(cudaStream_t compute);

  /// Fails if NCCL has lost a connection.
  void check_health() const;
  /// For calls in which NCCL may wait for another rank, and cannot be polled: ends the job if `action` overruns.
  void with_deadline(const char* what, const std::function<void()>& action) const;

 private:
  std::shared_ptr<const Ranks> ranks_;
  double timeout_seconds_;
  Stream stream_;
  Handle<ncclComm_t, ncclCommDestroy> nccl_;
  std::deque<Event> sums_;
};

}  // namespace lockstep::cuda
