#pragma once

#include "lockstep/ops/cross_entropy.h"
#include "lockstep/tasks/task.h"

namespace lockstep {

/// The cross-entropy over `classes` classes. Only training smooths the labels, so that evaluations of runs with and
/// without smoothing can be compared.
ops::CrossEntropy loss_over(int64_t classes, const Scope& scope, const Config& config);

/// The loss of a model of text. It is computed in even chunks of at most Builder::loss_chunk tokens, so that only one
/// chunk's logits exist at a time.
Objective token_loss(const Scope& scope, ops::CrossEntropy op, const nn::Readout& readout, Value labels);

/// Adds a term to the loss, to the count, and to the accuracy, which is the first metric.
void add_cross_entropy(Objective& objective, const Scope& scope, const ops::CrossEntropy& op, Value logits,
                       Value labels);

}  // namespace lockstep
