#pragma once

#include "lockstep/ops/cross_entropy.h"
#include "lockstep/tasks/task.h"

namespace lockstep {

/// The objective of the config's model. `start` is what a translation's decoder reads first.
ObjectiveFunction objective_of(const Config& config, Token start);

/// Adds a term to the loss, to the count, and to the accuracy, which is the first metric.
void add_cross_entropy(Objective& objective, const Scope& scope, const ops::CrossEntropy& op, Value logits,
                       Value labels);

}  // namespace lockstep
