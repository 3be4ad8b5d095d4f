#include "lockstep/ops/batch_norm.h"

#include "lockstep/graph/backward.h"
#include "lockstep/ops/elementwise.h"

namespace lockstep::ops {

Types BatchNorm::infer(const InputTypes& in) const {
  const TensorType& x = in.floating(kX, "the input");
  const int64_t channels = x.shape.back();
  in.expect(kGain, "the gain", f32({channels}));
  in.expect(kBias, "the bias", f32({channels}));
  in.expect(kRealRows, "the count of real rows", i32({1}));
  in.allow(kResidual, "residual", x);
  return {x, f32({2, channels}), f32({2 * channels + 1})};
}

void BatchNorm::differentiate(Backward& backward) const {
  const Value x = backward.input(kX);
  const Value statistics = backward.output(kStatistics);
  const Value real_rows = backward.input(kRealRows);
  const Value gain = backward.input(kGain);
  const bool has_residual = static_cast<bool>(backward.input(kResidual));
  const Value gating_y = relu && has_residual ? backward.output(kY) : Value{};
  const Value gating_bias = relu && !has_residual ? backward.input(kBias) : Value{};
  const auto sums = backward.emit_all(BatchNormGradSums{has_residual}, backward.gradient(kY), x, statistics, real_rows,
                                      gating_y, gating_bias ? gain : Value{}, gating_bias);
  const Value dy = has_residual ? sums[BatchNormGradSums::kGated] : backward.gradient(kY);
  const Value dgain = sums[BatchNormGradSums::kDgain];
  const Value dbias = sums[BatchNormGradSums::kDbias];
  backward.contribute(kGain, dgain);
  backward.contribute(kBias, dbias);
  backward.contribute(kResidual, dy);
  backward.contribute(
      kX, backward.emit(BatchNormGradInput{}, dy, x, statistics, real_rows, gain, dgain, dbias, gating_bias));
}

Types BatchNormGradSums::infer(const InputTypes& in) const {
  const TensorType per_channel = f32({in[kX].shape.back()});
  const TensorType dy = in.expect(kDy, "the gradient", in[kX]);
  return {has_residual ? dy : TensorType{}, per_channel, per_channel};
}

Types BatchNormGradInput::infer(const InputTypes& in) const { return {in.expect(kDy, "the gradient", in[kX])}; }

Types BatchNormInference::infer(const InputTypes& in) const {
  const TensorType& x = in.floating(kX, "the input");
  for (const int slot : {kGain, kBias, kMean, kVariance}) in.expect(slot, "a channel's value", f32({x.shape.back()}));
  in.allow(kResidual, "residual", x);
  return {x};
}

void BatchNormInference::differentiate(Backward& backward) const {
  const Value dy = backward.gradient(kY);
  const Value gated = relu ? backward.emit(ReluGrad{}, dy, backward.output(kY)) : dy;
  const Value gain = backward.input(kGain);
  const Value zeros = backward.emit(Fill{gain.shape()});
  backward.contribute(kResidual, gated);
  backward.contribute(kX,
                      backward.emit(BatchNormInference{epsilon}, gated, gain, zeros, zeros, backward.input(kVariance)));
}

}  // namespace lockstep::ops
