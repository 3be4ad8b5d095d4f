#include "tasks/graph_search.h"

#include "lockstep/data/search_graphs.h"
#include "lockstep/ops/choosing.h"
#include "lockstep/ops/layout.h"
#include "lockstep/ops/views.h"
#include "tasks/objectives.h"

namespace lockstep {

ObjectiveFunction graph_search(const std::shared_ptr<const GraphSearcher>& model, const SearchGraphsConfig& data) {
  return [model, levels = data.levels](const Scope& scope, Value inputs, Value labels) {
    const Scope input = scope / "input";
    const Shape shape = inputs.shape();
    const SearchColumns columns{shape[1], levels};
    const Value rows = input.emit(ops::Reshape{{shape.rows(), shape.back()}}, inputs);
    const auto part = [&](int64_t first, int64_t count, DType dtype = DType::kF32) {
      return input.emit(ops::Reshape{shape.with_back(count)}, input.emit(ops::Slice{first, count, dtype}, rows));
    };
    const auto true_hints = [&](int64_t level) {
      return GraphSearcher::Hints{part(columns.reached(level), 2), part(columns.parent(level), columns.nodes)};
    };
    const GraphSearcher::Graph graphs{part(0, SearchColumns::kFeatures, scope.precision()),
                                      part(SearchColumns::kEdges, columns.nodes)};

    Objective objective;
    GraphSearcher::Hints hints = true_hints(0);
    for (int64_t step = 1; step <= (scope.training() ? levels : model->evaluation_steps); ++step) {
      const GraphSearcher::Hints predicted = model->step(scope, graphs, hints);
      hints = scope.training() ? true_hints(step) : predicted;
      if (!scope.training()) continue;
      add_cross_entropy(objective, scope, {2}, predicted.reached, input.emit(ops::ArgMax{}, hints.reached));
      add_cross_entropy(objective, scope, {columns.nodes}, predicted.parents, input.emit(ops::ArgMax{}, hints.parents));
    }
    if (!scope.training()) add_cross_entropy(objective, scope, {columns.nodes}, hints.parents, labels);
    return objective;
  };
}

}  // namespace lockstep
