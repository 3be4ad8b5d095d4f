#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lockstep/optim/update_rule.h"

namespace lockstep {

/// The keys of `optimizer` that each of its groups has too.
struct OptimizerSettings {
  const RuleType* type = nullptr;
  std::shared_ptr<const UpdateRule> rule;
  double clip_norm = 0;  ///< 0: no clipping.
  double layer_decay = 1;
};

/// An entry of optimizer.groups.
struct ParameterGroup {
  std::vector<std::string> match;
  OptimizerSettings settings;
  /// Whether the group itself states these keys, rather than taking them from `optimizer` or the defaults.
  bool states_learning_rate = false;
  bool states_weight_decay = false;
};

/// The section `optimizer`.
struct OptimizerConfig : OptimizerSettings {
  /// The peak of the rate that the schedule gives and the records show. Every parameter's rate is a fixed multiple of
  /// that rate. It is optimizer.learning_rate, or if that is 0, the highest of the other rates.
  double peak_learning_rate() const;

  std::vector<ParameterGroup> groups;
};

OptimizerConfig read_optimizer(Keys& keys, const RuleContext& context);

}  // namespace lockstep
