#pragma once

#include "backend/cuda/module/cublaslt.h"
#include "backend/cuda/module/cudnn_graph.h"
#include "backend/cuda/module/executable.h"
#include "backend/cuda/module/tuner.h"

namespace lockstep::cuda {

/// The card, the libraries' versions, and the options that bear on their engines.
std::string describe_platform(const CardTarget& target);

/// The ops that run on cuDNN and cuBLASLt. The kernels point into this object and into their launches.
class Libraries {
 public:
  Libraries(const CardTarget& target, Queue& queue);

  EngineChoices& choices() { return tuner_.choices(); }

  Kernel bind_linear(const Launch& launch);
  Kernel bind_convolution(const Launch& launch);
  /// Empty where cuDNN cannot do it.
  Kernel bind_attention(const Launch& launch);

 private:
  CudnnDevice cudnn_device() const { return {cudnn_.get(), target_.card().compute_capability, {}}; }

  const CardTarget& target_;
  cudaStream_t stream_;
  Handle<cudnnHandle_t, cudnnDestroy> cudnn_;
  CublasLt cublas_;
  Tuner tuner_;  // Last: its engines use the handles.
};

}  // namespace lockstep::cuda
