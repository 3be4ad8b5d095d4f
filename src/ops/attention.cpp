#include "lockstep/ops/attention.h"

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

}  // namespace lockstep::ops
