#include "lockstep/ops/loss_scale.h"

#include "lockstep/ops/update.h"
#include "selftest/families.h"

namespace lockstep::selftest {
namespace {

using ops::AdjustLossScale, ops::LossScale, ops::PrepareUpdate;

double scale_in(const Reals& state) { return 65536 * std::exp2(state[LossScale::kDoublings].value); }

void loss_scale(Call& call) {
  call.out[LossScale::kFactor][0] =
      scale_in(call.in[LossScale::kState]) / static_cast<double>(call.op<LossScale>().terms);
}

void adjust_loss_scale(Call& call) {
  using Self = AdjustLossScale;
  Reals& state = call.out[Self::kNewState] = call.in[Self::kState];
  Reals& counters = call.out[Self::kNewCounters] = call.in[Self::kCounters];
  if (call.in[Self::kControl][PrepareUpdate::kTaken].value == 0) {
    state[LossScale::kCleanSteps] = 0;
    if (!std::isfinite(call.in[Self::kLoss][0].value) || scale_in(state) == 1) return;
    state[LossScale::kDoublings] += -1;
    counters[PrepareUpdate::kSkipsInARow] = 0;
  } else if (state[LossScale::kCleanSteps].value == 1999) {
    state = {state[LossScale::kDoublings] + 1, 0};
  } else {
    state[LossScale::kCleanSteps] += 1;
  }
}

/// The end of a step: the scale is read, taken off the gradients, and adjusted.
struct ScaledStep {
  double doublings = -3;
  double clean_steps = 7;
  double gradient = 3;
  double loss = 2;

  void operator()(Example& example) const {
    const Value state = example.input("state", i64({LossScale::kFields}), cycle({doublings, clean_steps}));
    const Value factor = example.emit(Op(LossScale{.terms = 64}), {state});
    const Value gradients = example.input("gradients", f32({37}), cycle({1, gradient}));
    const Value summed_loss = example.input("loss", f32({1}), cycle({loss}));
    const Value count = example.input("count", f32({1}), cycle({5}));
    const Value control = example.input("control", f32({PrepareUpdate::kControls}));
    const Value counters = example.input("counters", i64({PrepareUpdate::kCounterCount}), cycle({9, 2}));
    const std::vector<Value> prepared = example.emit_all(Op(PrepareUpdate{.clip_norm = 0.01F}),
                                                         {gradients, summed_loss, count, control, counters, factor});
    const std::vector<Value> adjusted = example.emit_all(
        Op(AdjustLossScale{}),
        {state, prepared[PrepareUpdate::kNewCounters], prepared[PrepareUpdate::kNewControl], summed_loss});
    example.output("factor", factor);
    example.output("control", prepared[PrepareUpdate::kNewControl]);
    example.output("state", adjusted[AdjustLossScale::kNewState]);
    example.output("counters", adjusted[AdjustLossScale::kNewCounters]);
  }
};

}  // namespace

void add_loss_scale(Table& table) {
  table.define(LossScale::kName, loss_scale);
  table.define(AdjustLossScale::kName, adjust_loss_scale);

  table.add("loss_scale/clean", ScaledStep{});
  table.add("loss_scale/doubles", ScaledStep{.clean_steps = 1999});
  table.add("loss_scale/halves", ScaledStep{.gradient = kInfinity});
  table.add("loss_scale/at_its_least", ScaledStep{.doublings = -16, .gradient = kInfinity});
  table.add("loss_scale/loss_is_not_finite", ScaledStep{.loss = kNaN});
}

}  // namespace lockstep::selftest
