#include "lockstep/optim/groups.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "lockstep/core/error.h"
#include "lockstep/core/globs.h"

namespace lockstep {
namespace {

using Parameters = std::vector<const State*>;

std::vector<std::string> outermost_layers_of(const Parameters& parameters) {
  std::vector<std::string> layers;
  for (const State* parameter : parameters) {
    const std::string layer = parameter->name.substr(0, parameter->name.find('.'));
    if (std::ranges::count(layers, layer) == 0) layers.push_back(layer);
  }
  return layers;
}

/// The parameters that a group's globs choose, of which a later group may take some.
Parameters matched_by(const ParameterGroup& group, int index, const Parameters& all) {
  for (const std::string& glob : group.match) {
    if (std::ranges::any_of(all, [&](const State* parameter) { return glob_matches(glob, parameter->name); })) continue;
    refuse(
        R"(optimizer.groups[{}].match: "{}" matches no parameter; the names start with {}, and `lockstep plan` lists them)",
        index, glob, fmt::join(outermost_layers_of(all), ", "));
  }
  Parameters matched = all;
  std::erase_if(matched, [&](const State* parameter) { return !is_chosen(group.match, parameter->name); });
  if (matched.empty()) {
    refuse(
        R"(optimizer.groups[{}].match leaves no parameter; put a glob that includes, such as "*", before those that exclude)",
        index);
  }
  return matched;
}

ParameterRule rule_under(const OptimizerSettings& settings, const State& parameter) {
  const UpdateRule& own = *settings.rule;
  const bool suits = own.suits(parameter);
  const UpdateRule& rule = suits ? own : *own.fallback.value().rule;
  return {.name = suits ? settings.type->name : own.fallback.value().name,
          .rule = &rule,
          .learning_rate = rule.learning_rate,
          .weight_decay = is_matrix(parameter.role) ? rule.weight_decay : 0,
          .clip_norm = settings.clip_norm};
}

}  // namespace

ParameterRules assign_rules(const OptimizerConfig& config, const StateTable& states) {
  Parameters all;
  int deepest = 0;
  for (const State& state : states) {
    if (state.kind != StateKind::kParameter) continue;
    all.push_back(&state);
    deepest = std::max(deepest, state.depth);
  }

  ParameterRules rules;
  const auto assign = [&](const State& parameter, ParameterRule rule, double layer_decay) {
    for (int depth = parameter.depth; depth < deepest; ++depth) rule.learning_rate *= layer_decay;
    if (parameter.trainable) rules[parameter.name] = rule;
  };
  for (const State* parameter : all) assign(*parameter, rule_under(config, *parameter), config.layer_decay);

  for (int index = 0; index < std::ssize(config.groups); ++index) {
    const ParameterGroup& group = config.groups[index];
    const UpdateRule& stated = *group.settings.rule;
    const Parameters matched = matched_by(group, index, all);
    // A stated key that would act on none of the group's parameters is meant for all of them.
    const auto is_suited = [&](const State* parameter) { return stated.suits(*parameter); };
    const auto decays = [](const State* parameter) { return is_matrix(parameter->role); };
    const bool rate_is_for_all = group.states_learning_rate && std::ranges::none_of(matched, is_suited);
    const bool decay_is_for_all = group.states_weight_decay && std::ranges::none_of(matched, decays);
    for (const State* parameter : matched) {
      ParameterRule rule = rule_under(group.settings, *parameter);
      rule.group = index;
      if (rate_is_for_all) rule.learning_rate = stated.learning_rate;
      if (decay_is_for_all) rule.weight_decay = stated.weight_decay;
      assign(*parameter, rule, group.settings.layer_decay);
    }
  }
  return rules;
}

}  // namespace lockstep
