#include "optim/update.h"

#include "lockstep/ops/layout.h"
#include "lockstep/ops/update.h"
#include "lockstep/ops/views.h"

namespace lockstep {

StepUpdate::StepUpdate(const Scope& scope, const OptimizerConfig& config, std::span<const State* const> parameters,
                       Value gradients, const StepTotals& totals)
    : scope_(scope), rules_(assign_rules(config, scope.builder().states)), schedule_peak_(config.peak_learning_rate()) {
  using ops::PrepareUpdate;
  const auto prepare = [&](double clip_norm, const std::string& control_name, State counters_state) {
    const Value control = scope.transfer(control_name, f32({PrepareUpdate::kControls}));
    const Value counters = scope.state(std::move(counters_state));
    const auto prepared = (scope / "update")
                              .emit_all(PrepareUpdate{static_cast<float>(clip_norm)}, gradients, totals.loss,
                                        totals.count, control, counters);
    controls_[clip_norm] = prepared[PrepareUpdate::kNewControl];
    return prepared[PrepareUpdate::kNewCounters];
  };
  const TensorType counters = i64({PrepareUpdate::kCounterCount});
  counters_ = prepare(config.clip_norm, kUpdateControl,
                      {.name = kUpdateCounters, .kind = StateKind::kOptimizer, .type = counters});
  control_ = controls_.at(config.clip_norm);
  learning_rates_[schedule_peak_] = scope.transfer(kLearningRate, f32({1}));

  for (const State* parameter : parameters) {
    const ParameterRule& rule = rules_.at(parameter->name);
    if (rule.rule->counts_steps()) {
      scope.builder().states.declare(
          {.name = start_name(parameter->name), .kind = StateKind::kOptimizer, .type = i64({1})});
    }
    if (controls_.contains(rule.clip_norm)) continue;
    // A group with its own limit decides again, with counters that nothing reads.
    const std::string name = kUpdateControl + std::to_string(controls_.size());
    prepare(rule.clip_norm, name, {.name = name + ".counters", .type = counters});
  }
}

void StepUpdate::apply_rule(const State& parameter, const Updated& updated) {
  const ParameterRule& assigned = rules_.at(parameter.name);
  ParameterUpdate update{.scope = scope_ / parameter.name,
                         .parameter = parameter,
                         .weight = updated.weight,
                         .working = updated.working,
                         .gradient = updated.gradient,
                         .learning_rate = learning_rate_for(assigned.learning_rate),
                         .control = controls_.at(assigned.clip_norm),
                         .counters = counters_,
                         .weight_decay = static_cast<float>(assigned.weight_decay),
                         .divided_work = &divided_work_};
  for (const std::string& name : assigned.rule->slots())
    update.slots.push_back(updated.slot((update.scope / name).path()));
  assigned.rule->apply(update);
}

Value StepUpdate::learning_rate_for(double peak) {
  if (!learning_rates_.contains(peak)) {
    const Scope scope = scope_ / "update";
    const Value scheduled = scope.emit(ops::Reshape{{1, 1}}, learning_rates_.at(schedule_peak_));
    const Value scaled =
        scope.emit(ops::Slice{.length = 1, .factor = static_cast<float>(peak / schedule_peak_)}, scheduled);
    learning_rates_[peak] = scope.emit(ops::Reshape{{1}}, scaled);
  }
  return learning_rates_.at(peak);
}

}  // namespace lockstep
