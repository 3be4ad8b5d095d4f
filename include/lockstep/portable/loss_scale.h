#pragma once

#include <cmath>

#include "lockstep/ops/loss_scale.h"
#include "lockstep/ops/update.h"
#include "lockstep/portable/elements.h"

namespace lockstep::portable {

struct ReadLossScale {
  KERNEL_FN void operator()(int64_t /*only*/) const {
    const auto exponent = static_cast<int>(ops::LossScale::kFirstExponent + state[ops::LossScale::kDoublings]);
    *factor = static_cast<float>(::ldexp(1.0, exponent) / static_cast<double>(terms));
  }

  int64_t terms;
  const int64_t* state;
  float* factor;
};

void run(const ops::LossScale& op, const Launch& launch, const auto& for_each) {
  using Self = ops::LossScale;
  for_each(1, ReadLossScale{op.terms, launch.in<int64_t>(Self::kState), launch.out<float>(Self::kFactor)});
}

struct MoveLossScale {
  KERNEL_FN void operator()(int64_t /*only*/) const {
    int64_t& doublings = state[ops::LossScale::kDoublings];
    int64_t& clean_steps = state[ops::LossScale::kCleanSteps];
    const bool taken = control[ops::PrepareUpdate::kTaken] != 0;
    clean_steps = taken ? clean_steps + 1 : 0;
    if (clean_steps == ops::AdjustLossScale::kStepsToDouble) {
      ++doublings;
      clean_steps = 0;
    }
    if (!taken && ::fabsf(*loss) < HUGE_VALF && doublings > -ops::LossScale::kFirstExponent) {
      --doublings;
      counters[ops::PrepareUpdate::kSkipsInARow] = 0;
    }
  }

  const float* control;
  const float* loss;
  int64_t* state;
  int64_t* counters;
};

void run(const ops::AdjustLossScale& /*op*/, const Launch& launch, const auto& for_each) {
  using Self = ops::AdjustLossScale;
  for_each(1, MoveLossScale{launch.in<float>(Self::kControl), launch.in<float>(Self::kLoss),
                            launch.out<int64_t>(Self::kNewState), launch.out<int64_t>(Self::kNewCounters)});
}

}  // namespace lockstep::portable
