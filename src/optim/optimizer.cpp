#include "lockstep/optim/optimizer.h"

#include "lockstep/ops/elementwise.h"
#include "lockstep/ops/update.h"
#include "optim/update.h"

namespace lockstep {
Value add_update(const Scope& scope, const OptimizerConfig& config, std::span<const State* const> parameters,
                 const StepTotals& totals, const UpdateRanks& ranks) {
  const StateTable& states = scope.builder().states;
  StepUpdate step(scope, config, parameters, scope.emit(totals.gradients), totals);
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
    step.apply_rule(*parameter, whole);
  }
  add_divided_work(step.divided_work(), ranks);
  return step.control();
}

void add_averaging(const Scope& scope, double decay, std::span<const State* const> parameters, Value control) {
  std::vector averaged(parameters.begin(), parameters.end());
  for (const State& state : scope.builder().states) {
    if (state.kind == StateKind::kStatistic) averaged.push_back(&state);
  }
  const Value begun = scope.state({.name = "average.begun", .kind = StateKind::kAverage, .type = f32({1})});
  for (const State* tensor : averaged) {
    const Value average = scope.state({.name = average_name(tensor->name),
                                       .kind = StateKind::kAverage,
                                       .type = tensor->type,
                                       .logical_shape = tensor->logical_shape});
    (scope / tensor->name)
        .emit(ops::MovingAverage{static_cast<float>(1 - decay)}, average, scope.read(*tensor), control, begun);
  }
  // The flag moves all the way to 1, unless the step is skipped.
  const Scope flag = scope / "average";
  flag.emit(ops::MovingAverage{.rate = 1}, begun, flag.emit(ops::Fill{{1}, 1}), control);
}

void add_weight_rounding(const Scope& scope) {
  const StateTable& states = scope.builder().states;
  for (const State& master : states) {
    for (const State* copy : {states.find(working_name(master.name)), states.find(average_name(master.name))}) {
      if (copy == nullptr) continue;
      const Value destination = scope.read(*copy);
      (scope / master.name).emit(ops::CopyInto{}, destination, scope.read(master));
    }
  }
}

}  // namespace lockstep
