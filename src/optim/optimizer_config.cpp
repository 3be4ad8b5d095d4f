#include "lockstep/optim/optimizer_config.h"

#include <algorithm>

#include "lockstep/core/error.h"

namespace lockstep {
namespace {

const RuleType& read_rule_type(Keys& keys, const char* usual) {
  return keys.entry_of({"type", "The update rule", "[the family's](models.md#training-defaults)"}, all_rule_types(),
                       usual);
}

OptimizerSettings read_optimizer_settings(Keys& keys, const RuleType& type, const RuleContext& context) {
  OptimizerSettings settings{.type = &type, .rule = type.read(keys, context)};
  keys.null_is_zero("clip_norm");
  settings.clip_norm = keys.real({"clip_norm", "The largest norm of all gradients together. 0: no clipping",
                                  "[the family's](models.md#training-defaults); 1 for `lamb`"},
                                 settings.rule->usual_clip_norm(context.defaults));
  settings.layer_decay = keys.real(
      {"layer_decay", "[The rate's factor](optimizers.md#layer-wise-decay) for each block further from the head"}, 1,
      {.max = 1, .above_min = true});
  return settings;
}

/// `outer` has the resolved keys of `optimizer`, whose rule is of `outer_type`.
ParameterGroup read_parameter_group(Keys& keys, const Json& outer, const RuleType& outer_type,
                                    const RuleContext& context) {
  keys.require("match", R"(the globs of the group's parameters, such as "head" or ["block*", "!*.bias"])");
  ParameterGroup group{
      .match = keys.texts({"match", "Globs of the group's parameters. One that starts with `!` excludes"}),
      .states_learning_rate = keys.has("learning_rate"),
      .states_weight_decay = keys.has("weight_decay")};
  if (keys.is_for_catalog()) return group;
  const RuleType& type = read_rule_type(keys, outer_type.name);
  keys.inherit(&type == &outer_type ? outer
                                    : Json{{"clip_norm", outer["clip_norm"]}, {"layer_decay", outer["layer_decay"]}});
  group.settings = read_optimizer_settings(keys, type, context);
  return group;
}

double highest_rate_of(const UpdateRule& rule) {
  return std::max(rule.learning_rate, rule.fallback ? rule.fallback->rule->learning_rate : 0);
}

}  // namespace

double OptimizerConfig::peak_learning_rate() const {
  if (rule->learning_rate > 0) return rule->learning_rate;
  double highest = highest_rate_of(*rule);
  for (const ParameterGroup& group : groups) highest = std::max(highest, highest_rate_of(*group.settings.rule));
  return highest;
}

OptimizerConfig read_optimizer(Keys& keys, const RuleContext& context) {
  const RuleType& type = read_rule_type(keys, context.defaults.optimizer);
  OptimizerConfig optimizer{read_optimizer_settings(keys, type, context)};
  const Json outer = keys.resolved();
  optimizer.groups = keys.variants(
      {"groups",
       "[Parameters with settings of their own](optimizers.md#groups). Each has `match`, and any of the keys above"},
      [&](Keys& inner) { return read_parameter_group(inner, outer, type, context); });
  return optimizer;
}

}  // namespace lockstep
