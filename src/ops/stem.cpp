#include "lockstep/ops/stem.h"

#include "lockstep/core/error.h"

namespace lockstep::ops {

Types SpaceToDepth::infer(const InputTypes& in) const {
  const auto& [dtype, x] = in.floating(kX, "the input", 4);
  if (shape[0] != x[0] || shape[3] < 4 * x[3])
    refuse("{} cannot hold the squares of {}", to_string(shape), to_string(x));
  return {{dtype, shape}};
}

Types DepthToSpace::infer(const InputTypes& in) const {
  const int64_t depth = in.floating(kX, "the input", 4).shape[3];
  in.expect(kX, "the input", f32({shape[0], ceil_div(shape[1], 2), ceil_div(shape[2], 2), depth}));
  return {f32(shape)};
}

Types NormPool::infer(const InputTypes& in) const {
  const auto& [dtype, x] = in.floating(kX, "the input", 4);
  in.expect(kStatistics, "the statistics", f32({2, x.back()}));
  in.expect(kRealRows, "the count of real rows", i32({1}));
  for (const int slot : {kGain, kBias}) in.expect(slot, "a channel's value", f32({x.back()}));
  const Shape pooled = window.slide(x, x.back());
  return {{dtype, pooled}, {DType::kU8, pooled}, {dtype, pooled}};
}

Types NormPoolGrad::infer(const InputTypes& in) const {
  const TensorType& x = in.floating(kX, "the input", 4);
  const Shape pooled = window.slide(x.shape, x.shape.back());
  in.expect(kDy, "the gradient", {x.dtype, pooled});
  in.expect(kWinners, "winners", {DType::kU8, pooled});
  return {x};
}

}  // namespace lockstep::ops
