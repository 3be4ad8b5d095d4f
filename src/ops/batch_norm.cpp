#include "lockstep/ops/batch_norm.h"

#include "lockstep/graph/backward.h"
#include "lockstep/ops/elementwise.h"
#include "lockstep/ops/layout.h"
#include "lockstep/ops/reduction.h"
#include "lockstep/ops/views.h"

namespace lockstep::ops {
namespace {

/// Checks the inputs that BatchNorm and BatchNormApply share, and returns the type of x.
template <class Norm>
const TensorType& check_training_inputs(const InputTypes& in) {
  const TensorType& x = in.floating(Norm::kX, "the input");
  in.expect(Norm::kGain, "the gain", f32({x.shape.back()}));
  in.expect(Norm::kBias, "the bias", f32({x.shape.back()}));
  in.expect(Norm::kRealRows, "the count of real rows", i32({1}));
  in.allow(Norm::kResidual, "residual", x);
  return x;
}

/// ShareGradSums's outputs, for this rank's gradients of the gain and the bias.
std::vector<Value> sum_over_ranks(Backward& backward, Value dgain, Value dbias, Value real_rows, Value moments) {
  const int64_t channels = dgain.shape().back();
  const Value front = backward.emit(Slice{0, 2 * channels}, backward.emit(Reshape{{1, channels}}, dgain));
  const Value both = backward.emit(Slice{-channels, 2 * channels}, backward.emit(Reshape{{1, channels}}, dbias), front);
  const Value totals = backward.emit(AllReduceWait{}, backward.emit(AllReduceStart{}, both));
  return backward.emit_all(ShareGradSums{}, totals, real_rows, moments);
}

/// `merged_moments` are given if the statistics are those of all ranks.
template <class Norm>
void differentiate_training(const Norm& op, Backward& backward, Value statistics, Value merged_moments) {
  const Value x = backward.input(Norm::kX);
  const Value real_rows = backward.input(Norm::kRealRows);
  const Value gain = backward.input(Norm::kGain);
  const bool has_residual = static_cast<bool>(backward.input(Norm::kResidual));
  const Value gating_y = op.relu && has_residual ? backward.output(Norm::kY) : Value{};
  const Value gating_bias = op.relu && !has_residual ? backward.input(Norm::kBias) : Value{};
  const auto sums = backward.emit_all(BatchNormGradSums{has_residual}, backward.gradient(Norm::kY), x, statistics,
                                      real_rows, gating_y, gating_bias ? gain : Value{}, gating_bias);
  const Value dy = has_residual ? sums[BatchNormGradSums::kGated] : backward.gradient(Norm::kY);
  Value dgain = sums[BatchNormGradSums::kDgain];
  Value dbias = sums[BatchNormGradSums::kDbias];
  backward.contribute(Norm::kGain, dgain);
  backward.contribute(Norm::kBias, dbias);
  backward.contribute(Norm::kResidual, dy);
  if (merged_moments) {
    const std::vector<Value> shares = sum_over_ranks(backward, dgain, dbias, real_rows, merged_moments);
    dgain = shares[ShareGradSums::kDgain];
    dbias = shares[ShareGradSums::kDbias];
  }
  backward.contribute(
      Norm::kX, backward.emit(BatchNormGradInput{}, dy, x, statistics, real_rows, gain, dgain, dbias, gating_bias));
}

}  // namespace

Types BatchNorm::infer(const InputTypes& in) const {
  const TensorType& x = check_training_inputs<BatchNorm>(in);
  return {x, f32({2, x.shape.back()}), f32({2 * x.shape.back() + 1})};
}

void BatchNorm::differentiate(Backward& backward) const {
  differentiate_training(*this, backward, backward.output(kStatistics), {});
}

Types BatchNormMoments::infer(const InputTypes& in) const {
  in.expect(kRealRows, "the count of real rows", i32({1}));
  return {f32({2 * in.floating(kX, "the input").shape.back() + 1})};
}

Types MergeMoments::infer(const InputTypes& in) const {
  const int64_t channels = in[kGroups].shape.back() / 2;
  in.expect(kGroups, "the groups' moments", f32({1, in[kGroups].shape.rows(), 2 * channels + 1}));
  return {f32({2, channels}), f32({2 * channels + 1})};
}

Types BatchNormApply::infer(const InputTypes& in) const {
  const TensorType& x = check_training_inputs<BatchNormApply>(in);
  in.expect(kStatistics, "the statistics", f32({2, x.shape.back()}));
  in.expect(kMoments, "the moments", f32({2 * x.shape.back() + 1}));
  return {x};
}

void BatchNormApply::differentiate(Backward& backward) const {
  differentiate_training(*this, backward, backward.input(kStatistics), backward.input(kMoments));
}

Types ShareGradSums::infer(const InputTypes& in) const {
  const int64_t channels = in[kTotals].shape.back() / 2;
  in.expect(kTotals, "the totals", f32({1, 2 * channels}));
  in.expect(kRealRows, "the count of real rows", i32({1}));
  in.expect(kMoments, "the moments", f32({2 * channels + 1}));
  return {f32({channels}), f32({channels})};
}

Types InvertVariance::infer(const InputTypes& in) const {
  const int64_t channels = in[kMean].shape.back();
  for (const int slot : {kMean, kVariance}) in.expect(slot, "a channel's value", f32({channels}));
  return {f32({2, channels})};
}

Types BatchNormGradSums::infer(const InputTypes& in) const {
  const TensorType& dy = in.floating(kDy, "the gradient");
  const TensorType per_channel = f32({dy.shape.back()});
  const bool has_x = (has_residual ? in.allow(kX, "the input", dy) : in.expect(kX, "the input", dy)).present();
  return {only_if(has_residual, dy), only_if(has_x, per_channel), per_channel};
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
  const Value statistics = backward.emit(InvertVariance{epsilon}, backward.input(kMean), backward.input(kVariance));
  const auto sums = backward.emit_all(BatchNormGradSums{}, gated, backward.input(kX), statistics);
  backward.contribute(kGain, sums[BatchNormGradSums::kDgain]);
  backward.contribute(kBias, sums[BatchNormGradSums::kDbias]);
  backward.contribute(kResidual, gated);
  backward.contribute(kX,
                      backward.emit(BatchNormInference{epsilon}, gated, gain, zeros, zeros, backward.input(kVariance)));
}

}  // namespace lockstep::ops
