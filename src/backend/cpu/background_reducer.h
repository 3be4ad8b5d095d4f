#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <thread>

#include "lockstep/cluster/cluster.h"
#include "lockstep/device/launch.h"
#include "lockstep/ops/reduction.h"

namespace lockstep::cpu {

/// Sums or gathers buckets on a thread of its own, while the backward pass goes on. MPI_Iallreduce alone would not
/// do: it makes no progress in the background.
class BackgroundReducer {
 public:
  explicit BackgroundReducer(const Cluster& cluster);

  /// The caller must leave MPI alone until it has waited for every bucket that it started.
  void start(const Tensor& bucket, const ops::AllReduceStart& op);
  void wait_for_oldest();

 private:
  void serve(const std::stop_token& stop);

  const Cluster& cluster_;
  std::deque<std::future<void>> started_;
  std::mutex mutex_;
  std::condition_variable_any work_arrived_;
  std::deque<std::packaged_task<void()>> work_;  // Guarded by mutex_.
  std::jthread thread_;
};

}  // namespace lockstep::cpu
