#pragma once

#include "lockstep/core/random.h"
#include "lockstep/formulas/attention_geometry.h"
#include "lockstep/graph/op.h"

namespace lockstep::ops {

struct AttentionOptions {
  int heads = 1;
  /// The heads of the keys and values. With fewer than `heads`, neighbouring query heads share one.
  int kv_heads = heads;
  bool causal = false;
  /// If not 0, query i sees key j only where i - window < j <= i. Only causal attention has a window.
  int64_t window = 0;
  /// If not 0, the tokens are cut into chunks of this many. A query sees its own chunk and the one before, and also the
  /// one after unless the attention is causal or sorted.
  int64_t chunk = 0;
  /// A token does not see itself, and gets its own value if it sees no other.
  bool avoids_self = false;
  /// The dropout rate of the attention weights. Each backend draws its own masks, from `random` and the samples'
  /// positions in the data stream.
  float dropout = 0;
  RandomStream random;

  /// `keys` is absent where `queries` is packed, and `order` where the tokens are not sorted.
  formulas::AttentionGeometry geometry(const TensorType& queries, const TensorType& keys,
                                       const TensorType& order) const;
};

/// softmax(Q K^T / sqrt(D)) V for each sample and head: queries [N, T, heads * D], keys and values
/// [N, S, kv_heads * D] -> y [N, T, heads * D]. S may differ from T only where no option compares positions.
///
/// If `keys` and `values` are left out, `queries` is packed: [N, T, (heads + 2 * kv_heads) * D] holds a token's
/// queries, then its keys, then its values. The other inputs are optional:
///
///     lengths    i32[N]                     Keys from a sample's length on are padding, which no query sees.
///     order      i32[N, heads * rounds, T]  Sorts the tokens before they are cut into chunks, once for each round.
///     edges      f32[N, S, T]               A query does not see a key where this has 0.
///     positions  i64[N]                     The samples' positions in the data stream, which dropout needs.
///
/// A query that sees no key gets zeros. The chunks of all rounds form one ring, so that the first has one before it
/// too. One softmax spans what a query sees in all rounds, and counts a key as often as it is seen, which equals
/// weighing the rounds by their log-sum-exp.
///
/// `log_sum_exp` f32[N, heads, T] lets the backward pass rebuild the weights tile by tile, so no T x S tensor exists.
struct Attention {
  static constexpr std::string_view kName = "attention";
  enum Input { kQueries, kKeys, kValues, kLengths, kOrder, kEdges, kPositions, kInputs };
  enum Output { kY, kLogSumExp };

  AttentionOptions options;

  Types infer(const InputTypes& in) const;
  void differentiate(Backward& backward) const;
};

/// The inputs begin with Attention's, in the same slots. The gradients are packed if the queries are.
struct AttentionGrad {
  static constexpr std::string_view kName = "attention_grad";
  enum Input { kQueries, kKeys, kValues, kLengths, kOrder, kEdges, kPositions, kDy, kY, kLogSumExp, kInputs };
  enum Output { kDqueries, kDkeys, kDvalues };

  AttentionOptions options;

  Types infer(const InputTypes& in) const;
};

/// The geometry of either pass, given the types of its inputs.
formulas::AttentionGeometry geometry_of(const AttentionOptions& options, const Types& inputs);

}  // namespace lockstep::ops
