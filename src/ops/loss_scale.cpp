#include "lockstep/ops/loss_scale.h"

#include "lockstep/ops/update.h"

namespace lockstep::ops {

Types LossScale::infer(const InputTypes& in) const {
  in.expect(kState, "the state", i64({kFields}));
  return {f32({1})};
}

Types AdjustLossScale::infer(const InputTypes& in) const {
  in.expect(kControl, "control", f32({PrepareUpdate::kControls}));
  in.expect(kLoss, "the loss", f32({1}));
  return {in.expect(kState, "the state", i64({LossScale::kFields})),
          in.expect(kCounters, "counters", i64({PrepareUpdate::kCounterCount}))};
}

}  // namespace lockstep::ops
