#include "lockstep/ops/convolution.h"

#include "lockstep/graph/backward.h"

namespace lockstep::ops {

Types Convolution::infer(const InputTypes& in) const {
  const TensorType& x = in.floating(kX, "the input", 4);
  const int64_t channels = in.floating(kWeight, "the weight", 4).shape[0];
  in.expect(kWeight, "the weight", {x.dtype, {channels, window.size, window.size, x.shape.back()}});
  return {{x.dtype, window.slide(x.shape, channels)}};
}

void Convolution::differentiate(Backward& backward) const {
  const Value dy = backward.gradient(kY);
  const Value x = backward.input(kX);
  backward.contribute(kWeight, backward.emit(ConvolutionGradWeight{window}, dy, x));
  backward.contribute(kX, backward.emit(ConvolutionGradInput{window, x.shape()}, dy, backward.input(kWeight)));
}

Types ConvolutionGradInput::infer(const InputTypes& in) const {
  const TensorType& weight = in.floating(kWeight, "the weight", 4);
  in.expect(kDy, "the gradient", {weight.dtype, window.slide(input_shape, weight.shape[0])});
  return {{weight.dtype, input_shape}};
}

Types ConvolutionGradWeight::infer(const InputTypes& in) const {
  const TensorType& x = in.floating(kX, "the input", 4);
  const int64_t channels = in.floating(kDy, "the gradient", 4).shape.back();
  in.expect(kDy, "the gradient", {x.dtype, window.slide(x.shape, channels)});
  return {f32({channels, window.size, window.size, x.shape.back()})};
}

}  // namespace lockstep::ops
