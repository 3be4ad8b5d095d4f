#pragma once

#include <optional>
#include <span>
#include <string>

#include "lockstep/graph/scope.h"
#include "lockstep/optim/optimizer_config.h"

namespace lockstep {

/// f32[1], written by the host before each update.
inline const std::string kLearningRate = "step.learning_rate";
/// ops::PrepareUpdate's control and counters.
inline const std::string kUpdateControl = "step.control";
inline const std::string kUpdateCounters = "counters";

inline const std::string kLossScale = "loss_scale";

/// In f16, returns the factor f32[1] with which the backward pass of a loss of about `terms` terms starts, and declares
/// the state of dynamic loss scaling. In other precisions it returns no value.
Value read_loss_scale(const Scope& scope, int64_t terms);

/// The name of the state in which a step sums a parameter's gradient.
inline std::string gradient_name(const std::string& parameter) { return parameter + ".gradient"; }

/// What a step has summed over its micro-batches and ranks.
struct StepTotals {
  Value gradients;  ///< Any f32 tensor that has the norm of all gradients.
  Value loss;
  Value count;
  Value loss_scale;  ///< From read_loss_scale().
};

/// Gives StepTotals::gradients where only some sums are `whole` and in f32. `matrices` spans the others, which are in
/// bf16, or of which this rank has one `share`, or both.
Value gather_gradient_norms(const Scope& scope, const std::optional<StateRef>& whole, const StateRef& matrices,
                            const Share& share);

/// The ranks among which the costly parts of an update are divided. See DividedWork.
struct UpdateRanks {
  int count = 1;
  int rank = 0;
  Graph& work_of_others;  ///< Gets the nodes that only other ranks run.
};

/// Adds the nodes that clip the gradients and update `parameters`, and declares the optimizer's state.
/// Returns the step's control values.
Value add_update(const Scope& scope, const OptimizerConfig& config, std::span<const State* const> parameters,
                 const StepTotals& totals, const UpdateRanks& ranks);

/// Adds the nodes that move the averages of `parameters` and of all running statistics, after those have been updated.
/// The first update copies them.
void add_averaging(const Scope& scope, double decay, std::span<const State* const> parameters, Value control);

/// Adds the nodes that set every working weight and every average from its master, for after the masters have been
/// loaded.
void add_weight_rounding(const Scope& scope);

}  // namespace lockstep
