#include "lockstep/ops/attention.h"

#include <algorithm>

#include "lockstep/core/error.h"
#include "lockstep/graph/backward.h"

namespace lockstep::ops {

Types SelfAttention::infer(const InputTypes& in) const {
  const TensorType& qkv = in.floating(kQkv, "the input", 3);
  if (qkv.shape.back() % (3 * int64_t{options.heads}) != 0) {
    refuse("{} cannot be split into queries, keys and values of {} heads", to_string(qkv), options.heads);
  }
  if (options.dropout > 0) in.expect(kPositions, "positions", i64({qkv.shape[0]}));
  return {{qkv.dtype, qkv.shape.with_back(qkv.shape.back() / 3)}, f32({qkv.shape[0], options.heads, qkv.shape[1]})};
}

void SelfAttention::differentiate(Backward& backward) const {
  backward.contribute(
      kQkv, backward.emit(SelfAttentionGrad{options}, backward.gradient(kY), backward.input(kQkv), backward.output(kY),
                          backward.output(kLogSumExp), backward.input(kPositions)));
}

Types SelfAttentionGrad::infer(const InputTypes& in) const {
  in.expect(kDy, "the gradient", in[kY]);
  return {in[kQkv]};
}

kernels::AttentionGeometry AttentionOptions::geometry(const Shape& qkv) const {
  const Shape part = qkv.with_back(qkv.back() / 3);
  return AttentionPattern{heads, causal}.geometry(part, part, {});
}

kernels::AttentionGeometry AttentionPattern::geometry(const Shape& queries, const Shape& keys,
                                                      const TensorType& order) const {
  const int64_t longest = std::max(queries[1], keys[1]);
  return {.samples = queries[0],
          .queries = queries[1],
          .keys = keys[1],
          .heads = heads,
          .depth = queries.back() / heads,
          .chunk = chunk > 0 ? std::min(chunk, longest) : longest,
          .rounds = order.present() ? order.shape[1] / heads : 1,
          .causal = causal,
          .sorted = order.present(),
          .avoids_self = avoids_self};
}

Types Attention::infer(const InputTypes& in) const {
  const TensorType& queries = in.floating(kQueries, "queries", 3);
  const Shape& shape = queries.shape;
  if (shape.back() % pattern.heads != 0) refuse("{} cannot be split into {} heads", to_string(queries), pattern.heads);
  const bool plain = !pattern.causal && pattern.chunk == 0 && !pattern.avoids_self && !in[kOrder].present();
  const int64_t keys = plain ? in.floating(kKeys, "keys", 3).shape[1] : shape[1];
  in.expect(kValues, "values", in.expect(kKeys, "keys", {queries.dtype, {shape[0], keys, shape[2]}}));
  in.allow(kLengths, "lengths", i32({shape[0]}));
  in.allow(kEdges, "edges", f32({shape[0], keys, shape[1]}));
  if (in[kOrder].present()) {
    in.expect(kOrder, "the order",
              i32({shape[0], round_up(std::max<int64_t>(1, in[kOrder].shape[1]), pattern.heads), keys}));
  }
  return {queries, f32({shape[0], pattern.heads, shape[1]})};
}

void Attention::differentiate(Backward& backward) const {
  const auto gradients =
      backward.emit_all(AttentionGrad{pattern}, backward.gradient(kY), backward.input(kQueries), backward.input(kKeys),
                        backward.input(kValues), backward.input(kLengths), backward.input(kOrder),
                        backward.input(kEdges), backward.output(kY), backward.output(kLogSumExp));
  for (const int slot : {kQueries, kKeys, kValues}) backward.contribute(slot, gradients[slot]);
}

Types AttentionGrad::infer(const InputTypes& in) const {
  in.expect(kDy, "the gradient", in[kY]);
  return {in[kQueries], in[kKeys], in[kValues]};
}

}  // namespace lockstep::ops
