#pragma once

#include "backend/cuda/module/cublaslt.h"
#include "backend/cuda/module/cudnn_graph.h"
#include "backend/cuda/module/executable.h"
#include "backend/cuda/module/tuner.h"

namespace lockstep::cuda {

/// Linear layers and convolutions, on cuBLASLt and cuDNN, or as the last resort on our plain kernels. The kernels point
/// into this object and into their launches.
class Products {
 public:
  Products(const CardTarget& target, const CudnnDevice& cudnn, const CublasLt& cublas, Tuner& tuner, const Ranks& ranks,
           cudaStream_t stream)
      : target_(target), cudnn_(cudnn), cublas_(cublas), tuner_(tuner), ranks_(ranks), stream_(stream) {}

  /// Both functions choose the engine, for which a launch needs its types but no addresses yet.
  Engine engine_for_linear(const Launch& launch);
  Engine engine_for_convolution(const Launch& launch);

  Kernel bind_linear(const Launch& launch);
  Kernel bind_convolution(const Launch& launch);

 private:
  Engine choose(const Problem& problem, Engine last_resort);

  const CardTarget& target_;
  const CudnnDevice& cudnn_;
  const CublasLt& cublas_;
  Tuner& tuner_;
  const Ranks& ranks_;
  cudaStream_t stream_;
};

}  // namespace lockstep::cuda
