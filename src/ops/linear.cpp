#include "lockstep/ops/linear.h"

#include "lockstep/graph/backward.h"

namespace lockstep::ops {

Types Linear::infer(const InputTypes& in) const {
  const TensorType& x = in.floating(kX, "the input");
  const int64_t outputs = in.floating(kWeight, "the weight", 2).shape[0];
  in.expect(kWeight, "the weight", {x.dtype, {outputs, x.shape.back()}});
  in.allow(kBias, "the bias", f32({outputs}));
  const TensorType y{x.dtype, x.shape.with_back(outputs)};
  in.allow(kAddend, "the addend", y);
  return {y};
}

void Linear::differentiate(Backward& backward) const {
  const Value dy = backward.gradient(kY);
  backward.contribute(kBias, backward.emit(ColumnSum{}, dy));
  backward.contribute(kWeight, backward.emit(LinearGradWeight{}, dy, backward.input(kX)));
  backward.contribute(kX, backward.emit(LinearGradInput{}, dy, backward.input(kWeight)));
}

Types ActivatedLinear::infer(const InputTypes& in) const {
  const TensorType y = Linear{}.infer(in).front();
  in.expect(kBias, "the bias", f32({y.shape.back()}));
  if (activation == Activation::kGelu) in.expect(kResidual, "a GELU's residual", {});
  return {y, only_if(activation == Activation::kGelu, y)};
}

Types LinearGradInput::infer(const InputTypes& in) const {
  const TensorType& dy = in.floating(kDy, "the gradient");
  const int64_t inputs = in.floating(kWeight, "the weight", 2).shape[1];
  in.expect(kWeight, "the weight", {dy.dtype, {dy.shape.back(), inputs}});
  const TensorType dx{dy.dtype, dy.shape.with_back(inputs)};
  in.allow(kAddend, "the addend", dx);
  return {dx};
}

Types LinearGradWeight::infer(const InputTypes& in) const {
  const TensorType& x = in.floating(kX, "the input");
  const int64_t outputs = in.floating(kDy, "the gradient").shape.back();
  in.expect(kDy, "the gradient", {x.dtype, x.shape.with_back(outputs)});
  in.allow(kAddend, "the addend", f32({outputs, x.shape.back()}));
  return {f32({outputs, x.shape.back()})};
}

Types ColumnSum::infer(const InputTypes& in) const { return {f32({in.floating(kX, "the input").shape.back()})}; }

}  // namespace lockstep::ops
