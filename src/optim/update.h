#pragma once

#include "lockstep/optim/optimizer.h"

/// What the whole and the sharded update share.
namespace lockstep {

/// The values that every parameter's update reads.
struct StepValues {
  Value learning_rate;
  Value control;
  Value counters;
};

/// `gradients` may be any tensor with their norm.
StepValues prepare_update(const Scope& scope, const OptimizerConfig& config, Value gradients, const StepTotals& totals);

/// A parameter, or a run of its elements.
struct Updated {
  Value weight;
  Value working;  ///< Optional.
  Value gradient;
  /// Declares and reads a state of the optimizer that has a number for each element.
  std::function<Value(const std::string& name)> slot;
};

void apply_rule(const Scope& root, const OptimizerConfig& config, const State& parameter, const Updated& updated,
                const StepValues& step);

}  // namespace lockstep
