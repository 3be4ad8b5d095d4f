// A graph searcher learns each step of a search from the one before.

#include "lockstep/data/search_graphs.h"
#include "lockstep/nn/slicing.h"
#include "lockstep/ops/choosing.h"
#include "lockstep/ops/views.h"
#include "tasks/objectives.h"
#include "tasks/task_kinds.h"

namespace lockstep {
namespace {

/// hints [N, levels + 1, nodes, C] -> [N, nodes, C]
Value at_level(const Scope& scope, Value hints, int64_t level) {
  const Shape shape = hints.shape();
  return scope.emit(ops::Reshape{{shape[0], shape[2], shape[3]}}, nn::slice(scope, hints, level, 1));
}

/// Training gives the model the true hints of each level, and scores the hints that it predicts for the next.
/// Evaluation feeds the model its own hints for a fixed number of steps, and scores the parents at the end.
ObjectiveFunction next_hints(const Config& config, const Data& /*data*/) {
  return [config](const Scope& scope, const BatchFields& batch) {
    const GraphSearcher& model = *config.model->as<GraphSearcher>();
    const Scope input = scope / "input";
    const int64_t nodes = batch.at(field::kEdges).shape().back();
    const int64_t levels = batch.at(field::kReached).shape()[1] - 1;
    const auto true_hints = [&](int64_t level) {
      return GraphSearcher::Hints{at_level(input, batch.at(field::kReached), level),
                                  at_level(input, batch.at(field::kParents), level)};
    };
    const GraphSearcher::Graph graphs{nn::cast(input, batch.at(field::kFeatures), scope.precision()),
                                      batch.at(field::kEdges)};

    Objective objective;
    GraphSearcher::Hints hints = true_hints(0);
    for (int64_t step = 1; step <= (scope.training() ? levels : model.evaluation_steps); ++step) {
      const GraphSearcher::Hints predicted = model.step(scope, graphs, hints);
      hints = scope.training() ? true_hints(step) : predicted;
      if (!scope.training()) continue;
      add_cross_entropy(objective, scope, {2}, predicted.reached, input.emit(ops::ArgMax{}, hints.reached));
      add_cross_entropy(objective, scope, {nodes}, predicted.parents, input.emit(ops::ArgMax{}, hints.parents));
    }
    if (!scope.training()) add_cross_entropy(objective, scope, {nodes}, hints.parents, batch.at(field::kLabels));
    return objective;
  };
}

std::vector<Setting> nothing_to_complete(const Config& /*config*/, const Data& /*data*/) { return {}; }

}  // namespace

TaskKind graph_search() { return {nothing_to_complete, next_hints}; }

}  // namespace lockstep
