#pragma once

#include <cudnn.h>

#include <cstdint>
#include <vector>

#include "backend/cuda/module/engine.h"
#include "backend/cuda/workspaces.h"

namespace lockstep::cuda {

/// The card that cuDNN plans for: the one behind a handle, or one that is only described, on which nothing can run.
struct CudnnDevice {
  cudnnHandle_t handle = nullptr;
  int compute_capability = 0;
  std::vector<std::uint8_t> description;  ///< cuDNN's serialized device properties, where there is no handle.
};

/// Engines that keep to the options and fit layout.engine_bytes. Their operands are the padded tensors, by role.
Candidates suggest_cudnn(const CudnnDevice& device, const Options& options, const ConvolutionLayout& layout);

/// The order of an attention engine's operands. The forward pass has no gradients. Only dropout needs the
/// seed and the offset, and only padded samples need the lengths.
enum AttentionOperand : std::uint8_t {
  kQ,
  kK,
  kV,
  kO,
  kStatistics,
  kSeed,
  kOffset,
  kQueryLengths,
  kKeyLengths,
  kDo,
  kDq,
  kDk,
  kDv
};

/// Engines for one piece of the pass. They read and write it where it lies within the whole tensors.
Candidates suggest_cudnn(const CudnnDevice& device, const Options& options, const AttentionLayout& layout);

}  // namespace lockstep::cuda
