#include "lockstep/ops/update.h"

#include "lockstep/core/error.h"

namespace lockstep::ops {
namespace {

TensorType control_type() { return f32({PrepareUpdate::kControls}); }
TensorType counters_type() { return i64({PrepareUpdate::kCounterCount}); }

/// Checks the inputs that all optimizers have, and returns the weight's type.
template <class Optimizer>
TensorType check_optimizer(const InputTypes& in) {
  const TensorType weight = in.expect(Optimizer::kWeight, "the weight", f32(in[Optimizer::kWeight].shape));
  in.allow(Optimizer::kWorking, "the working weight", {DType::kBF16, weight.shape});
  in.expect(Optimizer::kGradient, "the gradient", weight);
  in.expect(Optimizer::kLearningRate, "the learning rate", f32({1}));
  in.expect(Optimizer::kControl, "control", control_type());
  return weight;
}

}  // namespace

Types PrepareUpdate::infer(const InputTypes& in) const {
  in.expect(kGradients, "gradients", f32(in[kGradients].shape));
  in.expect(kLoss, "the loss", f32({1}));
  in.expect(kCount, "the count", f32({1}));
  return {in.expect(kControl, "control", control_type()), in.expect(kCounters, "counters", counters_type())};
}

Types Sgd::infer(const InputTypes& in) const {
  const TensorType weight = check_optimizer<Sgd>(in);
  return {weight, in[kWorking], in.expect(kVelocity, "the velocity", momentum > 0 ? weight : TensorType{})};
}

Types Adam::infer(const InputTypes& in) const {
  const TensorType weight = check_optimizer<Adam>(in);
  in.expect(kCounters, "counters", counters_type());
  return {weight, in[kWorking], in.expect(kMoment1, "moment 1", weight), in.expect(kMoment2, "moment 2", weight)};
}

Types Adafactor::infer(const InputTypes& in) const {
  const TensorType weight = check_optimizer<Adafactor>(in);
  in.expect(kCounters, "counters", counters_type());
  const TensorType& rows = in.expect(kRowMoments, "the rows' moments", f32({in[kRowMoments].shape.elements()}));
  const TensorType& columns =
      in.expect(kColumnMoments, "the columns' moments", f32({in[kColumnMoments].shape.elements()}));
  if (rows.shape[0] * columns.shape[0] > weight.shape.elements()) {
    refuse("{} has no {} rows of {}", to_string(weight), rows.shape[0], columns.shape[0]);
  }
  return {weight, in[kWorking], rows, columns};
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

Types BlockNorms::infer(const InputTypes& in) const {
  const int64_t blocks = ceil_div(in[kX].shape.elements(), kBlock);
  in.expect(kX, "the input", f32({blocks * kBlock}));
  return {f32({1, blocks})};
}

}  // namespace lockstep::ops
