#pragma once

#include "lockstep/tasks/task.h"

namespace lockstep {

/// Training gives the model the true hints of each level, and scores those that it predicts for the next. Evaluation
/// feeds it its own for a fixed number of steps, and scores the parents at the end.
ObjectiveFunction graph_search(const std::shared_ptr<const GraphSearcher>& model, const SearchGraphsConfig& data);

}  // namespace lockstep
