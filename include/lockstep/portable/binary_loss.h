#pragma once

#include <cmath>

#include "lockstep/ops/cross_entropy.h"
#include "lockstep/portable/elements.h"

namespace lockstep::portable {

/// The inputs that both passes of the binary cross-entropy have, in the same slots.
struct BinaryRows {
  using Loss = ops::BinaryCrossEntropy;

  BinaryRows(const Loss& op, const Launch& launch)
      : op(op),
        classes(launch.inputs[Loss::kLogits].shape().back()),
        logits(launch.inputs[Loss::kLogits]),
        targets(launch.in<float>(Loss::kTargets)),
        labels(launch.in<std::int32_t>(Loss::kLabels)) {}

  KERNEL_FN float target(int64_t at) const {
    const float smoothed = targets[at] * (1 - op.smoothing) + op.smoothing * op.neutral;
    if (op.threshold == 0) return smoothed;
    return smoothed > op.threshold ? 1 : 0;
  }

  Loss op;
  int64_t classes;
  Floats logits;
  const float* targets;
  const std::int32_t* labels;
};

struct BinaryLossOfRow {
  KERNEL_FN void operator()(int64_t row) const {
    double sum = 0;
    for (int64_t at = row * rows.classes; at < (row + 1) * rows.classes && rows.labels[row] >= 0; ++at) {
      // The softplus is split so that its exponential cannot overflow.
      const float logit = rows.logits[at];
      sum += logit * ((logit > 0 ? 1.0F : 0.0F) - rows.target(at)) + log1pf(expf(-fabsf(logit)));
    }
    loss[row] = static_cast<float>(sum / static_cast<double>(rows.classes));
  }

  BinaryRows rows;
  float* loss;
};

void run(const ops::BinaryCrossEntropy& op, const Launch& launch, const auto& for_each) {
  using Self = ops::BinaryCrossEntropy;
  for_each(launch.outputs[Self::kLoss].elements(), BinaryLossOfRow{{op, launch}, launch.out<float>(Self::kLoss)});
}

struct BinaryLossSlope {
  KERNEL_FN void operator()(int64_t at) const {
    const int64_t row = at / rows.classes;
    const float error = 1 / (1 + expf(-rows.logits[at])) - rows.target(at);
    dlogits.set(at, rows.labels[row] >= 0 ? error * dloss[row] / static_cast<float>(rows.classes) : 0);
  }

  BinaryRows rows;
  const float* dloss;
  Floats dlogits;
};

void run(const ops::BinaryCrossEntropyGrad& op, const Launch& launch, const auto& for_each) {
  using Self = ops::BinaryCrossEntropyGrad;
  const Tensor& dlogits = launch.outputs[Self::kDlogits];
  for_each(dlogits.elements(), BinaryLossSlope{{op.loss, launch}, launch.in<float>(Self::kDloss), Floats(dlogits)});
}

}  // namespace lockstep::portable
