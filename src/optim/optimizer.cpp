#include "lockstep/optim/optimizer.h"

#include <algorithm>
#include <bit>

#include "lockstep/nn/slicing.h"
#include "lockstep/ops/elementwise.h"
#include "lockstep/ops/loss_scale.h"
#include "lockstep/ops/shares.h"
#include "lockstep/ops/update.h"
#include "optim/update.h"

namespace lockstep {

Value read_loss_scale(const Scope& scope, int64_t terms) {
  if (scope.precision() != DType::kF16) return {};
  // The scale needs 2,000 steps to double, so a huge batch starts from the factor of a usual one.
  constexpr int64_t kMostTerms = 8192;
  const Value state =
      scope.state({.name = kLossScale, .kind = StateKind::kOptimizer, .type = i64({ops::LossScale::kFields})});
  const auto power_of_two = std::bit_floor(static_cast<std::uint64_t>(std::min(terms, kMostTerms)));
  return scope.emit(ops::LossScale{static_cast<int64_t>(power_of_two)}, state);
}

Value gather_gradient_norms(const Scope& scope, const std::optional<StateRef>& whole, const StateRef& matrices,
                            const Share& share) {
  const Emitter emit = (scope / "update").emitter();
  Value norms = ops::flatten(emit, emit(ops::Norm{}, emit(ops::BlockNorms{}, emit(matrices))));
  if (share.count > 1) norms = ops::gather(emit, norms, share, f32({1, share.count}));
  return whole ? nn::join_tokens(scope / "update", norms, emit(ops::BlockNorms{}, emit(*whole))) : norms;
}

Value add_update(const Scope& scope, const OptimizerConfig& config, std::span<const State* const> parameters,
                 const StepTotals& totals, const UpdateRanks& ranks) {
  StepUpdate step(scope, config, parameters, totals);
  for (const State* parameter : parameters) step.update(*parameter);
  add_divided_work(step.divided_work(), ranks);
  step.round_working_weights_to_f16();
  if (totals.loss_scale) {
    const Value state = scope.read(scope.builder().states.at(kLossScale));
    (scope / "update").emit(ops::AdjustLossScale{}, state, step.counters(), step.control(), totals.loss);
  }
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
                                       .type = f32(tensor->type.shape),
                                       .logical_shape = tensor->logical_shape,
                                       .share = tensor->share});
    const Scope at = scope / tensor->name;
    at.emit(ops::MovingAverage{static_cast<float>(1 - decay)}, average, widened(at, at.read(*tensor)), control, begun);
  }
  // The flag moves all the way to 1, unless the step is skipped.
  const Scope flag = scope / "average";
  flag.emit(ops::MovingAverage{.rate = 1}, begun, flag.emit(ops::Fill{{1}, 1}), control);
}

void add_weight_rounding(const Scope& scope) {
  const StateTable& states = scope.builder().states;
  for (const State& master : states) {
    for (const State* copy : {states.find(working_name(master.name)), states.find(average_name(master.name)),
                              states.find(reference_name(master.name))}) {
      if (copy == nullptr) continue;
      const Value destination = scope.read(*copy);
      (scope / master.name).emit(ops::CopyInto{}, destination, scope.read(master));
    }
  }
}

}  // namespace lockstep
