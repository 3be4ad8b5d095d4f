#include "lockstep/ops/elementwise.h"

#include "lockstep/core/error.h"
#include "lockstep/graph/backward.h"

namespace lockstep::ops {

Types Add::infer(const InputTypes& in) const {
  return {in.expect(kRight, "the right term", in.floating(kLeft, "the left term"))};
}

void Add::differentiate(Backward& backward) const {
  backward.contribute(kLeft, backward.gradient(kY));
  backward.contribute(kRight, backward.gradient(kY));
}

Types Gelu::infer(const InputTypes& in) const { return {in.floating(kX, "the input"), only_if(takes_peak, f32({1}))}; }

void Gelu::differentiate(Backward& backward) const {
  backward.contribute(kX, backward.emit(GeluGrad{exact}, backward.gradient(kY), backward.input(kX)));
}

Types GeluGrad::infer(const InputTypes& in) const {
  return {in.expect(kDy, "the gradient", in[kX]), only_if(sums_columns, f32({in[kX].shape.back()})),
          only_if(takes_peak, f32({1}))};
}

Types SwiGlu::infer(const InputTypes& in) const {
  const TensorType& x = in.floating(kX, "the input");
  if (x.shape.back() % 2 != 0) refuse("{} cannot be split into gates and values", to_string(x));
  return {{x.dtype, x.shape.with_back(x.shape.back() / 2)}, only_if(takes_peak, f32({1}))};
}

void SwiGlu::differentiate(Backward& backward) const {
  backward.contribute(kX, backward.emit(SwiGluGrad{with_gelu}, backward.gradient(kY), backward.input(kX)));
}

Types SwiGluGrad::infer(const InputTypes& in) const {
  const TensorType& dy = in.floating(kDy, "the gradient");
  return {in.expect(kX, "the input", {dy.dtype, dy.shape.with_back(2 * dy.shape.back())}),
          only_if(takes_peak, f32({1}))};
}

Types SquaredRelu::infer(const InputTypes& in) const { return {in.floating(kX, "the input")}; }

void SquaredRelu::differentiate(Backward& backward) const {
  backward.contribute(kX, backward.emit(SquaredReluGrad{}, backward.gradient(kY), backward.input(kX)));
}

Types SquaredReluGrad::infer(const InputTypes& in) const { return {in.expect(kDy, "the gradient", in[kX])}; }

Types SoftCap::infer(const InputTypes& in) const { return {in.floating(kX, "the input")}; }

void SoftCap::differentiate(Backward& backward) const {
  backward.contribute(kX, backward.emit(SoftCapGrad{cap}, backward.gradient(kY), backward.input(kX)));
}

Types SoftCapGrad::infer(const InputTypes& in) const { return {in.expect(kDy, "the gradient", in[kX])}; }

Types ReluGrad::infer(const InputTypes& in) const { return {in.expect(kDy, "the gradient", in[kY])}; }

Types Dropout::infer(const InputTypes& in) const {
  const TensorType& x = in.floating(kX, "the input");
  in.expect(kPositions, "positions", i64({x.shape[0]}));
  if (first % 8 != 0) refuse("a part of a sample must begin at a multiple of 8 elements, got {}", first);
  in.allow(kAddend, "the addend", x);
  return {x};
}

void Dropout::differentiate(Backward& backward) const {
  backward.contribute(kX, backward.emit(*this, backward.gradient(kY), backward.input(kPositions)));
}

Types NormalizeImages::infer(const InputTypes& in) const {
  const TensorType& images = in[kImages];
  if (images.dtype != DType::kU8 || images.shape.rank() != 4 || images.shape.back() > kMaxChannels) {
    refuse("images must be u8[N,H,W,C] with at most {} channels, got {}", kMaxChannels, to_string(images));
  }
  return {{dtype, images.shape}};
}

}  // namespace lockstep::ops
