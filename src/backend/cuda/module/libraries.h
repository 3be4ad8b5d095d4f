#pragma once

#include "backend/cuda/module/fused_attention.h"
#include "backend/cuda/module/products.h"

namespace lockstep::cuda {

/// The card, the libraries' versions, and the options that bear on their engines.
std::string describe_platform(const CardTarget& target);

/// The handles of cuDNN and cuBLASLt, and the ops that run on them.
class Libraries {
 public:
  Libraries(const CardTarget& target, const Queue& queue, const Ranks& ranks, CardNotes& notes);

  EngineChoices& choices() { return tuner_.choices(); }
  Products& products() { return products_; }
  FusedAttention& attention() { return attention_; }

  /// Chooses the engines of the launches, which need their types but no addresses yet.
  void prepare(std::span<const Launch> launches);

 private:
  Handle<cudnnHandle_t, cudnnDestroy> cudnn_;
  CudnnDevice cudnn_device_;
  CublasLt cublas_;
  Tuner tuner_;  // Declared after the handles, which its engines use.
  Products products_;
  FusedAttention attention_;
};

}  // namespace lockstep::cuda
