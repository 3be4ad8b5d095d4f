#pragma once

#include <map>
#include <optional>
#include <string>

#include "lockstep/optim/optimizer_config.h"

namespace lockstep {

/// How one parameter is updated, after its group, its role and its depth have had their say.
struct ParameterRule {
  std::optional<int> group;  ///< Its index in optimizer.groups.
  const char* name = "";     ///< The rule's optimizer.type.
  const UpdateRule* rule = nullptr;
  double learning_rate = 0;  ///< At the schedule's peak.
  double weight_decay = 0;
  double clip_norm = 0;
};

using ParameterRules = std::map<std::string, ParameterRule>;

/// The rule of each parameter that trains, by its name. Refuses a group's glob that matches no parameter.
ParameterRules assign_rules(const OptimizerConfig& config, const StateTable& states);

}  // namespace lockstep
