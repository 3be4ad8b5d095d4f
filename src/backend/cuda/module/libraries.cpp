#include "backend/cuda/module/libraries.h"

#include "lockstep/core/error.h"

namespace lockstep::cuda {
namespace {

Handle<cudnnHandle_t, cudnnDestroy> start_cudnn(const Card& card, cudaStream_t stream) {
  cudnnHandle_t raw = nullptr;
  cudnnStatus_t status = cudnnCreate(&raw);
  Handle<cudnnHandle_t, cudnnDestroy> handle(raw);
  if (status == CUDNN_STATUS_SUCCESS) status = cudnnSetStream(raw, stream);
  if (status != CUDNN_STATUS_SUCCESS) {
    refuse("cuDNN cannot start on {}: {}; `lockstep doctor` shows its version", card.name, cudnnGetErrorString(status));
  }
  return handle;
}

}  // namespace

std::string describe_platform(const CardTarget& target) {
  const Options& options = target.options();
  return fmt::format("{}, cuDNN {}, cuBLASLt {}{}{}{}", target.card().name, cudnnGetVersion(), cublasLtGetVersion(),
                     options.tf32 ? ", tf32" : "", options.deterministic ? "" : ", nondeterministic",
                     options.attention == Options::Attention::kOwn     ? ", own attention"
                     : options.attention == Options::Attention::kCudnn ? ", cuDNN's attention"
                                                                       : "");
}

Libraries::Libraries(const CardTarget& target, const Queue& queue, const Ranks& ranks, CardNotes& notes)
    : cudnn_(start_cudnn(target.card(), queue.stream())),
      cudnn_device_{cudnn_.get(), target.card().compute_capability, {}},
      cublas_(queue.stream(), target.options().tf32),
      tuner_(queue, ranks, notes, describe_platform(target), target.options()),
      products_(target, cudnn_device_, cublas_, tuner_, ranks, queue.stream()),
      attention_(target, cudnn_device_, notes, tuner_, ranks, queue.stream()) {}

void Libraries::prepare(std::span<const Launch> launches) {
  for (const Launch& launch : launches) {
    at_place(launch.path, [&] {
      if (is_linear(launch.op)) products_.engine_for_linear(launch);
      if (is_convolution(launch.op)) products_.engine_for_convolution(launch);
    });
  }
  attention_.decide(launches);
}

}  // namespace lockstep::cuda
