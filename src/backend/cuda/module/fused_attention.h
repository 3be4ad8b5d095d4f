#pragma once

#include <span>

#include "backend/cuda/module/cudnn_graph.h"
#include "backend/cuda/module/executable.h"
#include "backend/cuda/module/tuner.h"

namespace lockstep::cuda {

/// Attention on cuDNN, where that is safe. A layer's two passes go to cuDNN together or not at all, since they
/// must draw the same dropout mask.
class FusedAttention {
 public:
  FusedAttention(const CardTarget& target, const CudnnDevice& cudnn, CardNotes& notes, Tuner& tuner, const Ranks& ranks,
                 cudaStream_t stream)
      : target_(target), cudnn_(cudnn), notes_(notes), tuner_(tuner), ranks_(ranks), stream_(stream) {}

  /// Decides for the attention among `launches`, which need their types but no addresses yet.
  void decide(std::span<const Launch> launches);
  /// cuDNN's kernel for a launch that decide() has seen. Empty if the launch runs on our own kernel.
  Kernel bind(const Launch& launch);

 private:
  /// Why cuDNN cannot have this pass. Empty if it can.
  std::string find_obstacle(const Launch& launch, const AttentionLayout& layout);
  const Choice& choose(const Launch& launch, const AttentionLayout& layout);

  const CardTarget& target_;
  const CudnnDevice& cudnn_;
  CardNotes& notes_;
  Tuner& tuner_;
  const Ranks& ranks_;
  cudaStream_t stream_;
  std::set<std::string> on_own_kernel_;  // By the shapes and options that both passes share.
};

}  // namespace lockstep::cuda
