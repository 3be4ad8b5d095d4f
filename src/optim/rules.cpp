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

std::vector<std::string> slot_names(const OptimizerConfig& config) {
  using enum OptimizerConfig::Type;
  if (config.type == kAdafactor || (config.type == kSgd && config.momentum == 0)) return {};
  if (config.type == kSgd) return {"velocity"};
  return {"moment1", "moment2"};
}

void apply_rule(const Scope& root, const OptimizerConfig& config, const State& parameter, const Updated& updated,
                const StepValues& step) {
  const Scope scope = root / parameter.name;
  const auto emit = [&](const auto& op, const auto&... more) {
    scope.emit(op, updated.weight, updated.working, updated.gradient, step.learning_rate, step.control, more...);
  };
  std::vector<Value> slots;
  for (const std::string& name : slot_names(config)) slots.emplace_back(updated.slot((scope / name).path()));
  const float weight_decay = is_matrix(parameter.role) ? static_cast<float>(config.weight_decay) : 0;

  if (config.type == OptimizerConfig::Type::kSgd) {
    const ops::Sgd sgd{static_cast<float>(config.momentum), config.nesterov, weight_decay};
    emit(sgd, slots.empty() ? Value{} : slots[0]);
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
    emit(adam, step.counters, slots[0], slots[1]);
  }
}

}  // namespace lockstep
