#include "optim/rules.h"

#include "lockstep/ops/update.h"

namespace lockstep {

StepValues prepare_update(const Scope& scope, const OptimizerConfig& config, Value gradients,
                          const StepTotals& totals) {
  using ops::PrepareUpdate;
  const Value control = scope.transfer(kUpdateControl, f32({PrepareUpdate::kControls}));
  const Value counters = scope.state(
      {.name = kUpdateCounters, .kind = StateKind::kOptimizer, .type = i64({PrepareUpdate::kCounterCount})});
  const auto prepared = (scope / "update")
                            .emit_all(PrepareUpdate{static_cast<float>(config.clip_norm)}, gradients, totals.loss,
                                      totals.count, control, counters);
  return {scope.transfer(kLearningRate, f32({1})), prepared[PrepareUpdate::kNewControl],
          prepared[PrepareUpdate::kNewCounters]};
}

void apply_rule(const Scope& root, const OptimizerConfig& config, const State& parameter, const Updated& updated,
                const StepValues& step) {
  const Scope scope = root / parameter.name;
  const auto emit = [&](const auto& op, const auto&... more) {
    scope.emit(op, updated.weight, updated.working, updated.gradient, step.learning_rate, step.control, more...);
  };
  const auto slot = [&](const char* name) { return updated.slot((scope / name).path()); };
  const bool decays = parameter.role == Role::kWeight || parameter.role == Role::kEmbedding;
  const float weight_decay = decays ? static_cast<float>(config.weight_decay) : 0;

  if (config.type == OptimizerConfig::Type::kSgd) {
    const ops::Sgd sgd{static_cast<float>(config.momentum), config.nesterov, weight_decay};
    emit(sgd, sgd.momentum > 0 ? slot("velocity") : Value{});
  } else if (config.type == OptimizerConfig::Type::kAdafactor) {
    const Shape& shape = parameter.logical_shape;
    const int64_t rows = shape.rank() > 1 ? shape[0] : 1;
    const auto moments = [&](const std::string& name, int64_t count) {
      return scope.state({.name = (scope / name).path(), .kind = StateKind::kOptimizer, .type = f32({count})});
    };
    const Value of_rows = moments("row_moments", rows);
    emit(ops::Adafactor{weight_decay}, step.counters, of_rows, moments("column_moments", shape.elements() / rows));
  } else {
    const ops::Adam adam{config.beta1, config.beta2, static_cast<float>(config.epsilon), weight_decay,
                         config.type == OptimizerConfig::Type::kAdamW};
    const Value moment1 = slot("moment1");
    emit(adam, step.counters, moment1, slot("moment2"));
  }
}

}  // namespace lockstep
