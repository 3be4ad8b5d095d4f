#pragma once

#include "lockstep/core/random.h"
#include "lockstep/graph/op.h"
#include "lockstep/kernels/attention_geometry.h"

namespace lockstep::ops {

struct AttentionOptions {
  int heads = 1;
  bool causal = true;
  /// Of the attention weights. Each backend draws its own masks, from `random` and the samples' positions.
  float dropout = 0;
  RandomStream random;

  kernels::AttentionGeometry geometry(const Shape& qkv) const;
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

/// Which keys a query sees.
struct AttentionPattern {
  int heads = 1;
  bool causal = false;
  /// If not 0, the tokens are cut into chunks of this many. A query sees its own chunk and the one before, and also the
  /// one after unless they are causal or sorted.
  int64_t chunk = 0;
  /// A token does not see itself, and gets its own value if it sees no other.
  bool avoids_self = false;

  kernels::AttentionGeometry geometry(const Shape& queries, const Shape& keys, const TensorType& order) const;
};

/// Attention of queries [N, T, heads * D] to keys and values [N, S, heads * D]; S is T unless the pattern is the plain
/// one. Keys from the optional `lengths` i32[N] on are padding, and a query that sees no key gets zeros. Nor does a
/// query see a key where the optional `edges` f32[N, S, T] has 0.
///
/// The optional `order` i32[N, heads * rounds, T] sorts the tokens before they are cut into chunks, once for each
/// round. The rounds' chunks form one ring, so that the first has one before it too. One softmax spans what a query
/// sees in all rounds, and counts a key as often as it is seen; that is the same as to weigh the rounds by their
/// log-sum-exp.
struct Attention {
  static constexpr std::string_view kName = "attention";
  enum Input { kQueries, kKeys, kValues, kLengths, kOrder, kEdges, kInputs };
  enum Output { kY, kLogSumExp };

  AttentionPattern pattern;

  Types infer(const InputTypes& in) const;
  void differentiate(Backward& backward) const;
};

struct AttentionGrad {
  static constexpr std::string_view kName = "attention_grad";
  enum Input { kDy, kQueries, kKeys, kValues, kLengths, kOrder, kEdges, kY, kLogSumExp, kInputs };
  enum Output { kDqueries, kDkeys, kDvalues };

  AttentionPattern pattern;

  Types infer(const InputTypes& in) const;
};

}  // namespace lockstep::ops
