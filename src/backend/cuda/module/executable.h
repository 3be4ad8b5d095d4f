#pragma once

#include <functional>
#include <vector>

#include "backend/cuda/module/queue.h"
#include "lockstep/device/backend.h"

namespace lockstep::cuda {

/// Puts one launch's work on the queue's stream.
using Kernel = std::function<void()>;

class CudaExecutable final : public Executable {
 public:
  /// `bind` gets one launch, or several that the target joins. It may keep their addresses.
  CudaExecutable(std::vector<Launch> launches, const std::function<Kernel(std::span<const Launch>)>& bind, Queue& queue,
                 const Communicator& communicator, const CardTarget& target);

  void run() override;
  std::vector<LaunchTime> run_timed() override;

 private:
  /// Calls `after` behind each launch. An error names the launch's layer.
  void enqueue_all(const std::function<void()>& after);
  void capture();

  std::vector<Launch> launches_;
  std::vector<Kernel> kernels_;  // Empty for a launch that is joined to the one before.
  Queue& queue_;
  const Communicator& communicator_;
  const CardTarget& target_;
  Handle<cudaGraphExec_t, cudaGraphExecDestroy> graph_;
};

}  // namespace lockstep::cuda
