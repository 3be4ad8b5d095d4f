#include "optim/adam_rule.h"

#include "lockstep/core/error.h"

namespace lockstep {

UpdateRule::Usual usual_adam_rate(const RuleContext& context, double weight_decay) {
  return {context.defaults.adam_learning_rate / context.defaults.rate_divisor,
          "0.001; for text 0.384 / `width`, at most 0.003", weight_decay};
}

UsualMoments usual_adam_moments(const RuleContext& context) {
  return {.beta2 = context.defaults.adam_beta2, .betas_text = "[0.9, 0.999]; [0.9, 0.95] for text"};
}

ops::Adam read_adam_moments(Keys& keys, const UsualMoments& usual) {
  const std::vector<double> betas =
      keys.reals({"betas", "The decay rates of Adam's two moments", usual.betas_text}, {0.9, usual.beta2}, kFraction);
  if (betas.size() != 2)
    refuse("{} must be two numbers, such as [0.9, 0.95], got {}", keys.name("betas"), betas.size());
  const double epsilon =
      keys.real({"epsilon", "Added to the root of the second moment"}, usual.epsilon, {.min = 1e-30, .max = 1});
  return {.beta1 = betas[0], .beta2 = betas[1], .epsilon = static_cast<float>(epsilon)};
}

AdamRule::AdamRule(Keys& keys, const RuleContext& context, Decay decay, double usual_weight_decay)
    : UpdateRule(keys, usual_adam_rate(context, usual_weight_decay)),
      decay_(decay),
      moments_(read_adam_moments(keys, usual_adam_moments(context))) {}

AdamRule::AdamRule(double learning_rate, double weight_decay, const ops::Adam& moments)
    : UpdateRule(learning_rate, weight_decay), decay_(Decay::kDecoupled), moments_(moments) {}

void AdamRule::apply(const ParameterUpdate& update) const {
  ops::Adam op = moments_;
  op.weight_decay = update.weight_decay;
  op.decoupled_decay = decay_ == Decay::kDecoupled;
  update.emit(op, update.counters, update.slots[0], update.slots[1], update.start());
}

}  // namespace lockstep
