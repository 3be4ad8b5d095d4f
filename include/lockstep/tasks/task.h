#pragma once

#include <functional>

#include "lockstep/config/config.h"
#include "lockstep/data/dataset.h"
#include "lockstep/graph/scope.h"
#include "lockstep/optim/schedule.h"
#include "lockstep/report/record.h"
#include "lockstep/tasks/metric_sums.h"

namespace lockstep {

/// f32 values that add up to a sum over a micro-batch's real samples or tokens.
using Terms = std::vector<Value>;

struct Metric {
  std::string name;
  Terms sum;  ///< With more than one element, it is reported as a list.
};

/// The loop divides each sum by the total of `count`.
struct Objective {
  Terms loss;
  Terms count;
  std::vector<Metric> metrics;
};

/// A micro-batch in a graph: each of its fields by name, with the rows as the first axis.
using BatchFields = std::map<std::string, Value>;

/// Adds the model and its loss for a micro-batch.
using ObjectiveFunction = std::function<Objective(const Scope& scope, const BatchFields& batch)>;

/// A stretch of a run with data of its own. The optimizer and the schedule start anew with it, and it ends with an
/// evaluation of all phases so far.
struct Phase {
  std::shared_ptr<const Dataset> train;
  std::shared_ptr<const Dataset> eval;
};

/// What a task keeps of the evaluation at the end of each phase. Checkpoints carry it.
using History = std::vector<std::vector<double>>;

/// A model joined to its data, loss and metrics: all that the training loop knows of either.
struct Task {
  Config config;  ///< With all that the data could tell filled in.
  Data data;
  Schedule schedule;
  ObjectiveFunction objective;
  TokenizerFiles tokenizer;   ///< For the checkpoints to carry.
  std::vector<Phase> phases;  ///< Empty where the run is one phase, on all of the data.

  /// Gives the metrics from the sums of each phase so far. It gets the earlier phases' history, and may add a row.
  std::function<Record(std::span<const MetricSums> sums, History& history)> summarize;

  const Dataset& train_data(int64_t phase) const { return *(phases.empty() ? data.train : phases[phase].train); }
  const Dataset& eval_data(int64_t phase) const { return *(phases.empty() ? data.eval : phases[phase].eval); }
};

/// Loads the data, and refuses a model that does not suit it.
Task make_task(const Config& config, DataIndex index, const LoadLimits& limits);
/// For one process, and data that needs no tokenizer from elsewhere.
inline Task make_task(const Config& config, int64_t memory_limit) {
  return make_task(config, config.data->index(), {memory_limit});
}

/// A saved model's config with other evaluation samples. It cannot be trained.
Task make_inference_task(const Config& config, Data samples);

}  // namespace lockstep
