#include "lockstep/ops/update.h"

#include "lockstep/core/error.h"

namespace lockstep::ops {
namespace {

TensorType control_type() { return f32({PrepareUpdate::kControls}); }
TensorType counters_type() { return i64({PrepareUpdate::kCounterCount}); }

/// Checks the inputs of every op that changes a weight, and returns the weight's type.
template <class Optimizer>
TensorType check_weight(const InputTypes& in) {
  const TensorType weight = in.expect(Optimizer::kWeight, "the weight", f32(in[Optimizer::kWeight].shape));
  in.allow(Optimizer::kWorking, "the working weight", {DType::kBF16, weight.shape});
  in.expect(Optimizer::kLearningRate, "the learning rate", f32({1}));
  in.expect(Optimizer::kControl, "control", control_type());
  return weight;
}

template <class Optimizer>
TensorType check_optimizer(const InputTypes& in) {
  return in.expect(Optimizer::kGradient, "the gradient", check_weight<Optimizer>(in));
}

template <class Optimizer>
void check_step_number(const InputTypes& in) {
  in.expect(Optimizer::kCounters, "counters", counters_type());
  in.allow(Optimizer::kStart, "the start", i64({1}));
}

}  // namespace

Types PrepareUpdate::infer(const InputTypes& in) const {
  in.expect(kGradients, "gradients", f32(in[kGradients].shape));
  in.expect(kLoss, "the loss", f32({1}));
  in.expect(kCount, "the count", f32({1}));
  in.allow(kLossScale, "the loss scale", f32({1}));
  return {in.expect(kControl, "control", control_type()), in.expect(kCounters, "counters", counters_type())};
}

Types Sgd::infer(const InputTypes& in) const {
  const TensorType weight = check_optimizer<Sgd>(in);
  return {weight, in[kWorking], in.expect(kVelocity, "the velocity", momentum > 0 ? weight : TensorType{})};
}

Types Adam::infer(const InputTypes& in) const {
  const TensorType weight = check_optimizer<Adam>(in);
  check_step_number<Adam>(in);
  return {weight, in[kWorking], in.expect(kMoment1, "moment 1", weight), in.expect(kMoment2, "moment 2", weight)};
}

Types Adafactor::infer(const InputTypes& in) const {
  const TensorType weight = check_optimizer<Adafactor>(in);
  check_step_number<Adafactor>(in);
  const TensorType& rows = in.expect(kRowMoments, "the rows' moments", f32({in[kRowMoments].shape.elements()}));
  const TensorType& columns =
      in.expect(kColumnMoments, "the columns' moments", f32({in[kColumnMoments].shape.elements()}));
  if (rows.shape[0] * columns.shape[0] > weight.shape.elements()) {
    refuse("{} has no {} rows of {}", to_string(weight), rows.shape[0], columns.shape[0]);
  }
  return {weight, in[kWorking], rows, columns};
}

Types AdamDirection::infer(const InputTypes& in) const {
  const TensorType weight = in.expect(kWeight, "the weight", f32(in[kWeight].shape));
  in.expect(kControl, "control", control_type());
  check_step_number<AdamDirection>(in);
  return {in.expect(kGradient, "the gradient", weight), in.expect(kMoment1, "moment 1", weight),
          in.expect(kMoment2, "moment 2", weight)};
}

Types MomentumDirection::infer(const InputTypes& in) const {
  const TensorType gradient = in.expect(kGradient, "the gradient", f32(in[kGradient].shape));
  in.expect(kControl, "control", control_type());
  return {gradient, in.expect(kMean, "the mean", gradient)};
}

Types Descend::infer(const InputTypes& in) const {
  const TensorType weight = check_weight<Descend>(in);
  in.expect(kDirection, "the direction", {in.floating(kDirection, "the direction").dtype, weight.shape});
  in.expect(kDirectionNorm, "the direction's norm", in.allow(kWeightNorm, "the weight's norm", f32({1})));
  return {weight, in[kWorking]};
}

Types Norm::infer(const InputTypes& in) const {
  in.expect(kX, "the input", f32(in[kX].shape));
  return {f32({1})};
}

Types Divide::infer(const InputTypes& in) const {
  in.expect(kDivisor, "the divisor", f32({1}));
  return {{dtype, in.expect(kX, "the input", f32(in[kX].shape)).shape}};
}

Types MovingAverage::infer(const InputTypes& in) const {
  in.expect(kControl, "control", control_type());
  in.allow(kBegun, "the flag", f32({1}));
  return {in.expect(kAverage, "the average", in.expect(kX, "the input", f32(in[kX].shape)))};
}

Types RunningAverage::infer(const InputTypes& in) const {
  const int64_t channels = in.floating(kMean, "the mean", 1).shape[0];
  in.expect(kMoments, "moments", f32({2 * channels + 1}));
  in.expect(kControl, "control", control_type());
  return {in.expect(kMean, "the mean", f32({channels})), in.expect(kVariance, "the variance", f32({channels}))};
}

Types CopyInto::infer(const InputTypes& in) const {
  return {in.expect(kTarget, "the target",
                    {in.floating(kTarget, "the target").dtype, in.floating(kSource, "the source").shape})};
}

Types RoundInto::infer(const InputTypes& in) const {
  in.expect(kPosition, "the position", i64(in[kPosition].shape));
  in.allow(kRestart, "the restart flag", i32({1}));
  const Shape& shape = in.expect(kSource, "the source", f32(in[kSource].shape)).shape;
  return {in.expect(kTarget, "the target", {DType::kBF16, shape})};
}

Types BlockNorms::infer(const InputTypes& in) const {
  return {f32({1, ceil_div(in.floating(kX, "the input").shape.elements(), kBlock)})};
}

}  // namespace lockstep::ops
