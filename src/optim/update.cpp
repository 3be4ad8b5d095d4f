#include "optim/update.h"

#include "lockstep/ops/layout.h"
#include "lockstep/ops/shares.h"
#include "lockstep/ops/update.h"
#include "lockstep/ops/views.h"

namespace lockstep {

StepUpdate::StepUpdate(const Scope& scope, const OptimizerConfig& config, std::span<const State* const> parameters,
                       const StepTotals& totals)
    : scope_(scope), rules_(assign_rules(config, scope.builder().states)), schedule_peak_(config.peak_learning_rate()) {
  using ops::PrepareUpdate;
  const auto prepare = [&](double clip_norm, const std::string& control_name, State counters_state) {
    const Value control = scope.transfer(control_name, f32({PrepareUpdate::kControls}));
    const Value counters = scope.state(std::move(counters_state));
    const auto prepared = (scope / "update")
                              .emit_all(PrepareUpdate{static_cast<float>(clip_norm)}, totals.gradients, totals.loss,
                                        totals.count, control, counters, totals.loss_scale);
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

void StepUpdate::update(const State& parameter) {
  const ParameterRule& assigned = rules_.at(parameter.name);
  const Scope scope = scope_ / parameter.name;
  StateTable& states = scope.builder().states;
  const State* working = states.find(working_name(parameter.name));
  if (working != nullptr && working->type.dtype == DType::kF16) {
    with_f16_copy_.push_back(&parameter);
    working = nullptr;
  }
  const State& gradient = gradient_of(parameter);
  std::vector<const State*> slots;
  for (const std::string& name : assigned.rule->slots()) {
    slots.push_back(&states.declare({.name = (scope / name).path(),
                                     .kind = StateKind::kOptimizer,
                                     .type = parameter.type,
                                     .logical_shape = parameter.logical_shape,
                                     .share = parameter.share}));
  }

  // State in bf16 is updated through copies in f32, which are kept small by taking a run of elements at a time.
  constexpr int64_t kLongestRun = 32 * kMebibyte;
  const int64_t elements = parameter.stored_type().shape.elements();
  const bool in_runs = parameter.type.dtype == DType::kBF16 && assigned.rule->is_elementwise();
  for (int64_t first = 0; first < elements; first += in_runs ? kLongestRun : elements) {
    const auto read = [&](const State& state) {
      if (!in_runs) return scope.read(state);
      const DType dtype = state.type.dtype;
      return scope.emit(
          StateRef{state.offset + first * size_of(dtype), {dtype, {std::min(kLongestRun, elements - first)}}});
    };
    ParameterUpdate update{.scope = scope,
                           .parameter = parameter,
                           .weight = read(parameter),
                           .working = working != nullptr ? read(*working) : Value{},
                           .gradient = read(gradient),
                           .learning_rate = learning_rate_for(assigned.learning_rate),
                           .control = controls_.at(assigned.clip_norm),
                           .counters = counters_,
                           .weight_decay = static_cast<float>(assigned.weight_decay),
                           .first_element = parameter.share.index * elements + first,
                           .divided_work = &divided_work_};
    for (const State* slot : slots) update.slots.push_back(read(*slot));
    assigned.rule->apply(update);
  }
}

void StepUpdate::round_working_weights_to_f16() const {
  for (const State* parameter : with_f16_copy_) {
    const Scope scope = scope_ / parameter->name;
    const Value working = scope.read(scope.builder().states.at(working_name(parameter->name)));
    scope.emit(ops::CopyInto{}, working, scope.read(*parameter));
  }
}

const State& StepUpdate::gradient_of(const State& parameter) const {
  Builder& builder = scope_.builder();
  const State& sum = builder.states.at(gradient_name(parameter.name));
  if (sum.is_sharded() == parameter.is_sharded()) return sum;
  // With train.reproducible every rank has the whole sum.
  const State& own = builder.states.declare(
      {.name = sum.name + ".share", .kind = StateKind::kSum, .type = sum.type, .share = parameter.share});
  const Scope scope = scope_ / parameter.name;
  builder.graph.homes[ops::own_share(scope.emitter(), scope.read(sum), own.share, own.stored_type()).id] = own.offset;
  return own;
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
