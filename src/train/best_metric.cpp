#include "train/best_metric.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "lockstep/replica/evaluation.h"
#include "train/changes.h"

namespace lockstep {

std::size_t deciding_set(const Task& task, const JobPlan& plan) {
  const BestConfig& best = task.config.checkpoint.best.value();
  const std::vector<EvaluationSet>& sets = task.data.eval_sets;
  if (sets.empty())
    refuse("{} needs evaluation samples, and `data` has none",
           task.config.train.patience ? "train.patience" : "checkpoint.best");
  const auto set = best.set.empty() ? sets.begin() : std::ranges::find(sets, best.set, &EvaluationSet::name);
  if (set == sets.end()) {
    std::vector<std::string> names;
    std::ranges::transform(sets, std::back_inserter(names), &EvaluationSet::name);
    refuse(
        "checkpoint.best.set is {}, but data.eval {}", quote(best.set),
        names.front().empty() ? "has no named sets; leave it out" : fmt::format("has only {}", fmt::join(names, ", ")));
  }
  if (const std::vector<std::string> metrics = metric_names_of(task, plan, *set);
      std::ranges::count(metrics, best.metric) == 0) {
    refuse("checkpoint.best.metric is {}, but the evaluation{} measures only {}", quote(best.metric),
           set->name.empty() ? "" : " of " + set->name, fmt::join(metrics, ", "));
  }
  return set - sets.begin();
}

bool measures_the_same(const Manifest& manifest, const Task& task) {
  return std::ranges::none_of(changes_since(manifest, task), [](const Change& change) {
    return change.effect == Effect::kData || change.key == "model.context" || change.key.starts_with("checkpoint.best");
  });
}

Plateau after_evaluation(const Plateau& plateau, const BestConfig& config, int64_t step, double value) {
  if (plateau.last_step == 0 || is_better(config, value, plateau.best)) return {step, value, 0};
  return {step, plateau.best, plateau.evaluations + 1};
}

Plateau plateau_for(const Task& task, const Manifest& manifest) {
  return manifest.plateau.last_step > 0 && measures_the_same(manifest, task) ? manifest.plateau : Plateau{};
}

}  // namespace lockstep
