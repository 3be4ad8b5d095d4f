#include "lockstep/optim/optimizer.h"

#include "lockstep/ops/update.h"
#include "optim/update.h"

namespace lockstep {
Value add_update(const Scope& scope, const OptimizerConfig& config, std::span<const State* const> parameters,
                 const StepTotals& totals) {
  const StateTable& states = scope.builder().states;
  const StepValues step = prepare_update(scope, config, scope.emit(totals.gradients), totals);
  for (const State* parameter : parameters) {
    const State* working = states.find(working_name(parameter->name));
    const auto slot = [&](const std::string& name) {
      return scope.state({.name = name,
                          .kind = StateKind::kOptimizer,
                          .type = parameter->type,
                          .logical_shape = parameter->logical_shape});
    };
    const Updated whole{scope.read(*parameter), working != nullptr ? scope.read(*working) : Value{},
                        scope.read(states.at(gradient_name(parameter->name))), slot};
    apply_rule(scope, config, *parameter, whole, step);
  }
  return step.control;
}

void add_weight_rounding(const Scope& scope) {
  const StateTable& states = scope.builder().states;
  for (const State& master : states) {
    if (const State* working = states.find(working_name(master.name))) {
      const Value destination = scope.read(*working);
      (scope / master.name).emit(ops::CopyInto{}, destination, scope.read(master));
    }
  }
}

}  // namespace lockstep
