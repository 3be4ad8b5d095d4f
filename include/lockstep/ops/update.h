#pragma once

#include <array>

#include "lockstep/graph/op.h"

/// The ops that change a model. They give the same bits for any thread count or vector width, so that replicas stay
/// identical, and the optimizers and RunningAverage do nothing in a skipped step.
namespace lockstep::ops {

/// Decides on the device how a step's summed gradients are applied.
///
/// The norm is that of gradients / count (f32[1]; below 1 it counts as 1). `control` f32[kControls] gets it, the factor
/// min(1, clip_norm / (norm + 1e-6)) / count that the optimizer applies, and 1 if the step is taken or 0 if it is
/// skipped because the norm or `loss` f32[1] is not finite. `counters` i64[kCounters] count both outcomes.
struct PrepareUpdate {
  static constexpr std::string_view kName = "prepare_update";
  enum Input { kGradients, kLoss, kCount, kControl, kCounters, kInputs };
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

/// PyTorch's Adam, or its AdamW if the decay is decoupled. The step number is counters[kUpdates].
struct Adam {
  static constexpr std::string_view kName = "adam";
  enum Input { kWeight, kWorking, kGradient, kLearningRate, kControl, kCounters, kMoment1, kMoment2, kInputs };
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
struct Adafactor {
  static constexpr std::string_view kName = "adafactor";
  enum Input { kWeight, kWorking, kGradient, kLearningRate, kControl, kCounters, kRowMoments, kColumnMoments, kInputs };
  enum Output { kNewWeight, kNewWorking, kNewRowMoments, kNewColumnMoments };
  static constexpr std::array kAliases{updates(kNewWeight, kWeight), updates(kNewWorking, kWorking),
                                       updates(kNewRowMoments, kRowMoments),
                                       updates(kNewColumnMoments, kColumnMoments)};

  float weight_decay = 0;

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

/// target = source, each in f32 or bf16.
struct CopyInto {
  static constexpr std::string_view kName = "copy_into";
  enum Input { kTarget, kSource, kInputs };
  enum Output { kNewTarget };
  static constexpr std::array kAliases{updates(kNewTarget, kTarget)};

  Types infer(const InputTypes& in) const;
};

/// x f32[n * kBlock] -> f32[1, n]: the norm of each block.
struct BlockNorms {
  static constexpr std::string_view kName = "block_norms";
  static constexpr int64_t kBlock = 4096;
  enum Input { kX, kInputs };
  enum Output { kNorms };

  Types infer(const InputTypes& in) const;
};

}  // namespace lockstep::ops
