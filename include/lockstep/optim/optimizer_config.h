#pragma once

#include <memory>

#include "lockstep/optim/update_rule.h"

namespace lockstep {

/// The section `optimizer`.
struct OptimizerConfig {
  const RuleType* type = nullptr;
  std::shared_ptr<const UpdateRule> rule;
  double clip_norm = 0;  ///< 0: no clipping.
};

OptimizerConfig read_optimizer(Keys& keys, const RuleContext& context);

}  // namespace lockstep
