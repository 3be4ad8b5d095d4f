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
  Terms sum;  ///< A sum with several elements is reported as a list.
};

/// The sums that a forward pass produces. The training loop divides each by the total of `count`.
struct Objective {
  Terms loss;
  Terms count;
  std::vector<Metric> metrics;
  std::vector<Value> row_losses;  ///< In a row, these give the loss of each label of the micro-batch.
  Value logits;                   ///< A classifier's, [N, classes].
};

/// A micro-batch in a graph: each of its fields by name, with the rows as the first axis.
using BatchFields = std::map<std::string, Value>;

/// Adds the model and its loss for a micro-batch.
using ObjectiveFunction = std::function<Objective(const Scope& scope, const BatchFields& batch)>;

/// A part of a run with its own data. The optimizer and the schedule restart with each phase, and each ends with an
/// evaluation of all phases so far.
struct Phase {
  std::shared_ptr<const Dataset> train;
  std::shared_ptr<const Dataset> eval;
};

/// What a task keeps of the evaluation at the end of each phase. Checkpoints carry it.
using History = std::vector<std::vector<double>>;

/// A model joined to its data, loss and metrics: all that the training loop knows of either.
struct Task {
  Config config;  ///< Includes the values filled in from the data.
  Data data;
  Schedule schedule;
  ObjectiveFunction objective;
  TokenizerFiles tokenizer;           ///< Saved in checkpoints.
  std::vector<Phase> phases;          ///< Empty where the run is one phase, on all of the data.
  std::vector<int64_t> class_counts;  ///< The training images of each class. Empty for other data.

  /// Computes the metrics from the sums of each phase so far. `history` has the earlier phases, and may gain a row.
  std::function<Record(const EvaluationSet& set, std::span<const MetricSums> sums, History& history)> summarize;

  /// Whether training begins by fitting the head, if the pretrained model's does not serve.
  bool may_fit_head() const { return config.train.images.fits_head && config.pretrained && phases.empty(); }
  /// The most terms that one training sample adds to the loss.
  int64_t labels_of_a_sample() const {
    return data.layout.has(field::kLabels) ? data.layout.type_of(field::kLabels).shape.elements() : 1;
  }

  const Dataset& train_data(int64_t phase) const { return *(phases.empty() ? data.train : phases[phase].train); }
  const Dataset& eval_data(const EvaluationSet& set, int64_t phase) const {
    return *(phases.empty() ? set.samples : phases[phase].eval);
  }
};

/// Loads the data, and refuses a model that does not suit it.
Task make_task(const Config& config, DataIndex index, const LoadLimits& limits);
/// A shorthand for a single process, and data that needs no external tokenizer.
inline Task make_task(const Config& config, int64_t memory_limit) {
  return make_task(config, config.data->index(), {memory_limit});
}

/// Makes a task that runs a saved model on the given evaluation samples. The task cannot be trained.
Task make_inference_task(const Config& config, Data samples);

/// Logs how much of each part of a mix the run will go through.
void log_mix(const Task& task);

/// Logs how many training images each class has.
void log_classes(const Task& task);

/// Warns of evaluated samples that are also trained on, and of an average that is too slow for the run.
void warn_of_misleading_scores(const Task& task);

}  // namespace lockstep
