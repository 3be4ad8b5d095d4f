#include "lockstep/optim/optimizer.h"

#include "lockstep/ops/update.h"

namespace lockstep {
namespace {

/// The values that every parameter's update reads.
struct StepValues {
  Value learning_rate;
  Value control;
  Value counters;
};

void update_parameter(const Scope& root, const OptimizerConfig& config, const State& parameter,
                      const StepValues& step) {
  const Scope scope = root / parameter.name;
  const StateTable& states = scope.builder().states;
  const auto slot = [&](const std::string& name) {
    return scope.state({.name = (scope / name).path(),
                        .kind = StateKind::kOptimizer,
                        .type = parameter.type,
                        .logical_shape = parameter.logical_shape});
  };
  const State* working_state = states.find(working_name(parameter.name));
  const Value weight = scope.read(parameter);
  const Value working = working_state != nullptr ? scope.read(*working_state) : Value{};
  const Value gradient = scope.read(states.at(gradient_name(parameter.name)));
  const bool decays = parameter.role == Role::kWeight || parameter.role == Role::kEmbedding;
  const float weight_decay = decays ? static_cast<float>(config.weight_decay) : 0;

  if (config.type == OptimizerConfig::Type::kSgd) {
    const ops::Sgd sgd{static_cast<float>(config.momentum), config.nesterov, weight_decay};
    const Value velocity = sgd.momentum > 0 ? slot("velocity") : Value{};
    scope.emit(sgd, weight, working, gradient, step.learning_rate, step.control, velocity);
  } else if (config.type == OptimizerConfig::Type::kAdafactor) {
    const Shape& shape = parameter.logical_shape;
    const int64_t rows = shape.rank() > 1 ? shape[0] : 1;
    const auto moments = [&](const std::string& name, int64_t count) {
      return scope.state({.name = (scope / name).path(), .kind = StateKind::kOptimizer, .type = f32({count})});
    };
    const Value of_rows = moments("row_moments", rows);
    const Value of_columns = moments("column_moments", shape.elements() / rows);
    scope.emit(ops::Adafactor{weight_decay}, weight, working, gradient, step.learning_rate, step.control, step.counters,
               of_rows, of_columns);
  } else {
    const ops::Adam adam{config.beta1, config.beta2, static_cast<float>(config.epsilon), weight_decay,
                         config.type == OptimizerConfig::Type::kAdamW};
    const Value moment1 = slot("moment1");
    const Value moment2 = slot("moment2");
    scope.emit(adam, weight, working, gradient, step.learning_rate, step.control, step.counters, moment1, moment2);
  }
}

}  // namespace

Value add_update(const Scope& scope, const OptimizerConfig& config, std::span<const State* const> parameters,
                 const StepTotals& totals) {
  using ops::PrepareUpdate;
  const Value control = scope.transfer(kUpdateControl, f32({PrepareUpdate::kControls}));
  const Value counters = scope.state(
      {.name = kUpdateCounters, .kind = StateKind::kOptimizer, .type = i64({PrepareUpdate::kCounterCount})});
  const auto prepared = (scope / "update")
                            .emit_all(PrepareUpdate{static_cast<float>(config.clip_norm)}, totals.gradients,
                                      totals.loss, totals.count, control, counters);
  const StepValues step{scope.transfer(kLearningRate, f32({1})), prepared[PrepareUpdate::kNewControl],
                        prepared[PrepareUpdate::kNewCounters]};
  for (const State* parameter : parameters) update_parameter(scope, config, *parameter, step);
  return step.control;
}

void add_weight_rounding(const Scope& scope) {
  const StateTable& states = scope.builder().states;
  for (const State& master : states) {
    if (const State* working = states.find(working_name(master.name))) {
      const Value destination = scope.read(*working);
      (scope / master.name).emit(ops::RoundWeights{}, destination, scope.read(master));
    }
  }
}

}  // namespace lockstep
