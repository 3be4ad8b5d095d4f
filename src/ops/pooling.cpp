#include "lockstep/ops/pooling.h"

#include "lockstep/core/error.h"
#include "lockstep/graph/backward.h"

namespace lockstep::ops {

Types MaxPool::infer(const InputTypes& in) const {
  const TensorType& x = in.floating(kX, "the input", 4);
  if (window.size > 16 || window.padding >= window.size) {
    refuse("a pooling window must be larger than its padding and at most 16 wide, got {}", window.size);
  }
  const Shape pooled = window.slide(x.shape, x.shape.back());
  return {{x.dtype, pooled}, {DType::kU8, pooled}};
}

void MaxPool::differentiate(Backward& backward) const {
  const MaxPoolGrad op{window, backward.input(kX).shape()};
  backward.contribute(kX, backward.emit(op, backward.gradient(kY), backward.output(kWinners)));
}

Types MaxPoolGrad::infer(const InputTypes& in) const {
  const DType dtype = in.floating(kDy, "the gradient").dtype;
  const Shape pooled = window.slide(input_shape, input_shape.back());
  in.expect(kDy, "the gradient", {dtype, pooled});
  in.expect(kWinners, "winners", {DType::kU8, pooled});
  return {{dtype, input_shape}};
}

Types GlobalAveragePool::infer(const InputTypes& in) const {
  const TensorType& x = in.floating(kX, "the input", 4);
  return {{x.dtype, {x.shape[0], x.shape.back()}}};
}

void GlobalAveragePool::differentiate(Backward& backward) const {
  backward.contribute(kX, backward.emit(GlobalAveragePoolGrad{backward.input(kX).shape()}, backward.gradient(kY)));
}

Types GlobalAveragePoolGrad::infer(const InputTypes& in) const {
  const DType dtype = in.floating(kDy, "the gradient").dtype;
  in.expect(kDy, "the gradient", {dtype, {input_shape[0], input_shape.back()}});
  return {{dtype, input_shape}};
}

}  // namespace lockstep::ops
