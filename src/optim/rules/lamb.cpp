// LAMB (You et al. 2020) as timm has it: Adam, with each tensor's step scaled to a share of that tensor's norm.

#include "optim/adam_rule.h"

namespace lockstep::rules::lamb {
namespace {

class Lamb final : public UpdateRule {
 public:
  Lamb(Keys& keys, const RuleContext& context)
      : UpdateRule(keys, {5e-3 / context.defaults.rate_divisor, "0.005", 0.01}),
        moments_(read_adam_moments(keys, {.betas_text = "[0.9, 0.999]", .epsilon = 1e-6})) {}

  std::vector<std::string> slots() const override { return {"moment1", "moment2"}; }
  bool is_elementwise() const override { return false; }
  bool counts_steps() const override { return true; }
  double usual_clip_norm(const TrainingDefaults& /*defaults*/) const override { return 1; }

  void apply(const ParameterUpdate& update) const override {
    const Value start = update.start();
    // A tensor without decay takes Adam's step as it is.
    if (update.weight_decay == 0)
      return update.emit(moments_, update.counters, update.slots[0], update.slots[1], start);

    const Value direction =
        update.emit_in_f32(ops::AdamDirection{moments_, update.weight_decay}, update.weight, update.gradient,
                           update.control, update.counters, update.slots[0], update.slots[1], start);
    const Value weight_norm = update.norm(update.weight);
    const Value direction_norm = update.norm(direction);
    update.emit_in_f32(ops::Descend{}, update.weight, update.working, direction, update.learning_rate, update.control,
                       weight_norm, direction_norm);
  }

 private:
  ops::Adam moments_;
};

}  // namespace

RuleType type() { return RuleType::of<Lamb>("lamb"); }

}  // namespace lockstep::rules::lamb
