#include "optim/update.h"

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
  const UpdateRule& rule = *config.rule;
  ParameterUpdate update{.scope = root / parameter.name,
                         .parameter = parameter,
                         .weight = updated.weight,
                         .working = updated.working,
                         .gradient = updated.gradient,
                         .learning_rate = step.learning_rate,
                         .control = step.control,
                         .counters = step.counters,
                         .weight_decay = is_matrix(parameter.role) ? static_cast<float>(rule.weight_decay) : 0};
  for (const std::string& name : rule.slots()) update.slots.push_back(updated.slot((update.scope / name).path()));
  rule.apply(update);
}

}  // namespace lockstep
