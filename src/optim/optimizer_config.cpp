#include "lockstep/optim/optimizer_config.h"

namespace lockstep {

OptimizerConfig read_optimizer(Keys& keys, const RuleContext& context) {
  OptimizerConfig optimizer;
  optimizer.type = &keys.entry_of({"type", "The update rule", "[the family's](models.md#training-defaults)"},
                                  all_rule_types(), context.defaults.optimizer);
  optimizer.rule = optimizer.type->read(keys, context);
  keys.null_is_zero("clip_norm");
  optimizer.clip_norm = keys.real({"clip_norm", "The largest norm of all gradients together. 0: no clipping",
                                   "[the family's](models.md#training-defaults)"},
                                  context.defaults.clip_norm);
  return optimizer;
}

}  // namespace lockstep
