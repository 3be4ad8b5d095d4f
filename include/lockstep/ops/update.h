#pragma once

#include <array>

#include "lockstep/core/random.h"
#include "lockstep/graph/op.h"
#include "lockstep/graph/sharding.h"

/// The ops that change a model. They give the same bits for any thread count or vector width, so that replicas stay
/// identical, and in a skipped step they change neither the model nor the optimizer's state.
namespace lockstep::ops {

/// Decides on the device how a step's summed gradients are applied.
///
/// The norm is that of gradients / count (f32[1]; below 1 it counts as 1). `control` f32[kControls] gets it, the factor
/// min(1, clip_norm / (norm + 1e-6)) / count that the optimizer applies, and 1 if the step is taken or 0 if it is
/// skipped because the norm or `loss` f32[1] is not finite. `counters` i64[kCounters] count both outcomes. The
/// gradients are first divided by the optional `loss_scale` f32[1].
struct PrepareUpdate {
  static constexpr std::string_view kName = "prepare_update";
  enum Input { kGradients, kLoss, kCount, kControl, kCounters, kLossScale, kInputs };
  enum Output { kNewControl, kNewCounters };
  static constexpr std::array kAliases{updates(kNewControl, kControl), updates(kNewCounters, kCounters)};

  enum Control { kGradientNorm, kGradientFactor, kTaken, kControls };
  enum Counter { kUpdates, kSkipsInARow, kCounterCount };

  float clip_norm = 0;  ///< 0: no clipping.

  Types infer(const InputTypes& in) const;
};

/// PyTorch's SGD. Without momentum there is no velocity. The optional `working` gets the new weight rounded to bf16.
struct Sgd {
  static constexpr std::string_view kName = "sgd";
  enum Input { kWeight, kWorking, kGradient, kLearningRate, kControl, kVelocity, kInputs };
  enum Output { kNewWeight, kNewWorking, kNewVelocity };
  static constexpr std::array kAliases{updates(kNewWeight, kWeight), updates(kNewWorking, kWorking),
                                       updates(kNewVelocity, kVelocity)};

  float momentum = 0;
  bool nesterov = false;
  float weight_decay = 0;

  Types infer(const InputTypes& in) const;
};

/// PyTorch's Adam, or its AdamW if the decay is decoupled. The step number is counters[kUpdates], less the optional
/// `start` i64[1], which counts the updates that were made before the moments began.
struct Adam {
  static constexpr std::string_view kName = "adam";
  enum Input { kWeight, kWorking, kGradient, kLearningRate, kControl, kCounters, kMoment1, kMoment2, kStart, kInputs };
  enum Output { kNewWeight, kNewWorking, kNewMoment1, kNewMoment2 };
  static constexpr std::array kAliases{updates(kNewWeight, kWeight), updates(kNewWorking, kWorking),
                                       updates(kNewMoment1, kMoment1), updates(kNewMoment2, kMoment2)};

  double beta1 = 0.9;
  double beta2 = 0.999;
  float epsilon = 1e-8F;
  float weight_decay = 0;
  bool decoupled_decay = false;

  Types infer(const InputTypes& in) const;
};

/// Adafactor (Shazeer and Stern 2018) with no momentum, as transformers has it when given a learning rate: the step is
/// relative to the weight's root mean square. The weight counts as a matrix with a row for each of `row_moments` and a
/// column for each of `column_moments`, and what follows those is padding. With one row, nothing is factored.
/// `start` is as in Adam.
struct Adafactor {
  static constexpr std::string_view kName = "adafactor";
  enum Input {
    kWeight,
    kWorking,
    kGradient,
    kLearningRate,
    kControl,
    kCounters,
    kRowMoments,
    kColumnMoments,
    kStart,
    kInputs
  };
  enum Output { kNewWeight, kNewWorking, kNewRowMoments, kNewColumnMoments };
  static constexpr std::array kAliases{updates(kNewWeight, kWeight), updates(kNewWorking, kWorking),
                                       updates(kNewRowMoments, kRowMoments),
                                       updates(kNewColumnMoments, kColumnMoments)};

  float weight_decay = 0;

  Types infer(const InputTypes& in) const;
};

/// Moves the moments as `adam` does, and leaves the weight alone. The direction is Adam's step for a rate of 1, plus
/// weight_decay * weight, and zero in a skipped step. `adam` has no decay of its own.
struct AdamDirection {
  static constexpr std::string_view kName = "adam_direction";
  enum Input { kWeight, kGradient, kControl, kCounters, kMoment1, kMoment2, kStart, kInputs };
  enum Output { kDirection, kNewMoment1, kNewMoment2 };
  static constexpr std::array kAliases{updates(kNewMoment1, kMoment1), updates(kNewMoment2, kMoment2)};

  Adam adam;
  float weight_decay = 0;

  Types infer(const InputTypes& in) const;
};

/// mean = momentum * mean + (1 - momentum) * gradient. The direction is that mean, or with `nesterov` the result of
/// the same formula once more. It is zero in a skipped step.
struct MomentumDirection {
  static constexpr std::string_view kName = "momentum_direction";
  enum Input { kGradient, kControl, kMean, kInputs };
  enum Output { kDirection, kNewMean };
  static constexpr std::array kAliases{updates(kNewMean, kMean)};

  float momentum = 0;
  bool nesterov = false;

  Types infer(const InputTypes& in) const;
};

/// weight = weight * (1 - rate * weight_decay) - rate * ratio * direction, where the direction is f32 or bf16. The
/// ratio is weight_norm / direction_norm, f32[1] each, and 1 if they are left out or either is zero.
struct Descend {
  static constexpr std::string_view kName = "descend";
  enum Input { kWeight, kWorking, kDirection, kLearningRate, kControl, kWeightNorm, kDirectionNorm, kInputs };
  enum Output { kNewWeight, kNewWorking };
  static constexpr std::array kAliases{updates(kNewWeight, kWeight), updates(kNewWorking, kWorking)};

  float weight_decay = 0;

  Types infer(const InputTypes& in) const;
};

/// x f32 -> f32[1]: the root of the sum of its squares.
struct Norm {
  static constexpr std::string_view kName = "norm";
  enum Input { kX, kInputs };
  enum Output { kNorm };

  Types infer(const InputTypes& in) const;
};

/// x f32 -> x / max(divisor, least) in `dtype`, where the divisor is f32[1].
struct Divide {
  static constexpr std::string_view kName = "divide";
  enum Input { kX, kDivisor, kInputs };
  enum Output { kY };

  float least = 0;
  DType dtype = DType::kF32;

  Types infer(const InputTypes& in) const;
};

/// Moves `average` a share `rate` of the way to x, both f32. While the optional f32[1] `begun` is 0, it copies x.
struct MovingAverage {
  static constexpr std::string_view kName = "moving_average";
  enum Input { kAverage, kX, kControl, kBegun, kInputs };
  enum Output { kNewAverage };
  static constexpr std::array kAliases{updates(kNewAverage, kAverage)};

  float rate = 1;

  Types infer(const InputTypes& in) const;
};

/// Moves a running mean and variance, f32[C] each, a share `momentum` of the way to the weighted averages in
/// `moments`, a sum of BatchNorm's. A weight of 0 changes nothing.
struct RunningAverage {
  static constexpr std::string_view kName = "running_average";
  enum Input { kMean, kVariance, kMoments, kControl, kInputs };
  enum Output { kNewMean, kNewVariance };
  static constexpr std::array kAliases{updates(kNewMean, kMean), updates(kNewVariance, kVariance)};

  float momentum = 0.1F;

  Types infer(const InputTypes& in) const;
};

/// target = source, each in any floating type.
struct CopyInto {
  static constexpr std::string_view kName = "copy_into";
  enum Input { kTarget, kSource, kInputs };
  enum Output { kNewTarget };
  static constexpr std::array kAliases{updates(kNewTarget, kTarget)};

  Types infer(const InputTypes& in) const;
};

/// target = source, rounded stochastically from f32 to bf16: up or down, with the probabilities that make the mean
/// exact. So updates that are smaller than a bf16 step still add up. With the optional i32[1] `restart`, and unless
/// that is set, the target is added to the source first.
///
/// Element e takes 16 bits of the draw (position[0], (first + e) / 8), where `position` is i64.
struct RoundInto {
  static constexpr std::string_view kName = "round_into";
  enum Input { kTarget, kSource, kPosition, kRestart, kInputs };
  enum Output { kNewTarget };
  static constexpr std::array kAliases{updates(kNewTarget, kTarget)};
  static constexpr int64_t kElementsOfADraw = 8;

  RandomStream random;
  int64_t first = 0;  ///< The target's place in the tensor of which it is a part; a multiple of kElementsOfADraw.

  Types infer(const InputTypes& in) const;
};

/// x f32 or bf16 -> f32[1, n]: the norm of each block of its elements. The last block may be short.
struct BlockNorms {
  static constexpr std::string_view kName = "block_norms";
  static constexpr int64_t kBlock = Share::kBlock;
  enum Input { kX, kInputs };
  enum Output { kNorms };

  Types infer(const InputTypes& in) const;
};

}  // namespace lockstep::ops
