#include <numeric>

#include "lockstep/compile/gather_weights.h"
#include "lockstep/compile/simplify.h"
#include "lockstep/ops/elementwise.h"
#include "lockstep/plan/taps.h"
#include "plan/planner.h"

namespace lockstep {

void plan_evaluation(const Planner& job, std::size_t length_bucket) {
  JobPlan& plan = job.plan;
  Builder evaluation = job.builder(/*training=*/false);
  const Objective objective = job.add_forward_pass(evaluation, length_bucket);
  const auto total = [&](const Terms& terms) {
    return std::accumulate(terms.begin() + 1, terms.end(), terms.front(), [&](Value sum, Value term) {
      return Scope(evaluation, "loss").emit(ops::Add{}, sum, term);
    });
  };
  std::vector results{total(objective.count), total(objective.loss)};
  plan.metric_names = {"loss"};
  for (const Metric& metric : objective.metrics) {
    results.push_back(total(metric.sum));
    plan.metric_names.push_back(metric.name);
  }
  if (std::ranges::any_of(job.task.data.eval_sets, [](const EvaluationSet& set) { return !set.questions.empty(); })) {
    results.insert(results.end(), objective.row_losses.begin(), objective.row_losses.end());
  }
  if (objective.logits) {
    plan.logits_result = results.size();
    results.push_back(objective.logits);
  }
  if (job.task.may_fit_head()) results.push_back(output_of_layer(evaluation.graph, ImageClassifier::kFeatureLayer));
  if (!plan.options.layer.empty()) results = {output_of_layer(evaluation.graph, plan.options.layer)};
  prune(evaluation.graph, results);
  fuse(evaluation.graph, results);
  gather_weights(evaluation.graph, plan.states, Gathering::kIntoArena);
  plan.evaluate[length_bucket] = plan_memory(std::move(evaluation.graph), job.target, results);
}

}  // namespace lockstep
