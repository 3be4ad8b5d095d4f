#pragma once

#include "lockstep/core/random.h"
#include "lockstep/graph/op.h"

namespace lockstep::ops {

struct AttentionOptions {
  int heads = 1;
  bool causal = true;
  /// Of the attention weights. Each backend draws its own masks, from `random` and the samples' positions.
  float dropout = 0;
  RandomStream random;
};

/// softmax(Q K^T / sqrt(D)) V for each sample and head. qkv [N, T, 3 * heads * D] holds a token's queries, then its
/// keys, then its values, each by head; y is [N, T, heads * D]. `positions` i64[N] are needed for dropout only.
/// `log_sum_exp` f32[N, heads, T] lets the backward pass rebuild the weights tile by tile, so no T x T tensor exists.
struct SelfAttention {
  static constexpr std::string_view kName = "self_attention";
  enum Input { kQkv, kPositions, kInputs };
  enum Output { kY, kLogSumExp };

  AttentionOptions options;

  Types infer(const InputTypes& in) const;
  void differentiate(Backward& backward) const;
};

struct SelfAttentionGrad {
  static constexpr std::string_view kName = "self_attention_grad";
  enum Input { kDy, kQkv, kY, kLogSumExp, kPositions, kInputs };
  enum Output { kDqkv };

  AttentionOptions options;

  Types infer(const InputTypes& in) const;
};

}  // namespace lockstep::ops
