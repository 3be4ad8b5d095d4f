#include "lockstep/ops/choosing.h"

#include "lockstep/core/error.h"
#include "lockstep/graph/backward.h"

namespace lockstep::ops {

Types TopK::infer(const InputTypes& in) const {
  const Shape& shape = in.expect(kX, "the input", f32(in.floating(kX, "the input", 2).shape)).shape;
  in.expect(kRealRows, "the count of real rows", i32({1}));
  if (k > shape[1]) refuse("{} of {} columns cannot be chosen", k, shape[1]);
  return {i32(shape.with_back(k)), f32({1}), f32({shape[1]})};
}

void TopK::differentiate(Backward& backward) const {
  const TopKGrad op{backward.input(kX).shape().back(), weight};
  backward.contribute(kX,
                      backward.emit(op, backward.gradient(kSum), backward.output(kColumns), backward.input(kRealRows)));
}

Types KeepGroup::infer(const InputTypes& in) const {
  in.expect(kLabels, "labels", i32(in.floating(kLogits, "logits").shape.without_back()));
  return {in[kLogits]};
}

void KeepGroup::differentiate(Backward& backward) const {
  backward.contribute(kLogits, backward.emit(KeepGroup{groups, 0}, backward.gradient(kY), backward.input(kLabels)));
}

}  // namespace lockstep::ops
