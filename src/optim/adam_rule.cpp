#include "optim/adam_rule.h"

#include "lockstep/core/error.h"
#include "lockstep/ops/update.h"

namespace lockstep {

AdamRule::AdamRule(Keys& keys, const RuleContext& context, Decay decay, double usual_weight_decay)
    : UpdateRule(keys, {context.defaults.adam_learning_rate / context.defaults.rate_divisor,
                        "0.001; for text 0.384 / `width`, at most 0.003", usual_weight_decay}),
      decay_(decay),
      betas_(keys.reals({"betas", "The decay rates of the two moments", "[0.9, 0.999]; [0.9, 0.95] for text"},
                        {0.9, context.defaults.adam_beta2}, kFraction)),
      epsilon_(keys.real({"epsilon", "Added to the root of the second moment"}, 1e-8, {.min = 1e-30, .max = 1})) {
  if (betas_.size() != 2)
    refuse("{} must be two numbers, such as [0.9, 0.95], got {}", keys.name("betas"), betas_.size());
}

void AdamRule::apply(const ParameterUpdate& update) const {
  const ops::Adam op{.beta1 = betas_[0],
                     .beta2 = betas_[1],
                     .epsilon = static_cast<float>(epsilon_),
                     .weight_decay = update.weight_decay,
                     .decoupled_decay = decay_ == Decay::kDecoupled};
  update.emit(op, update.counters, update.slots[0], update.slots[1]);
}

}  // namespace lockstep
