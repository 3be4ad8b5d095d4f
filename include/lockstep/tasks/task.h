#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lockstep/config/config.h"
#include "lockstep/data/dataset.h"
#include "lockstep/graph/scope.h"
#include "lockstep/optim/schedule.h"

namespace lockstep {

/// f32[1] values that add up to a sum over a micro-batch's real samples or tokens.
using Terms = std::vector<Value>;

struct Metric {
  std::string name;
  Terms sum;
};

/// The loop divides each sum by the total of `count`.
struct Objective {
  Terms loss;
  Terms count;
  std::vector<Metric> metrics;
};

/// Adds the model and its loss for a micro-batch's inputs and labels.
using ObjectiveFunction = std::function<Objective(const Scope& scope, Value inputs, Value labels)>;

/// A model joined to its data, loss and metrics: all that the training loop knows of either.
struct Task {
  Config config;  ///< With all that the data could tell filled in.
  Data data;
  Schedule schedule;
  ObjectiveFunction objective;
  TokenizerFiles tokenizer;  ///< For the checkpoints to carry.

  /// Those that follow from an evaluation's summed loss and its count.
  std::vector<std::pair<std::string, double>> derived_metrics(double loss, double count) const;
};

/// Loads the data, and refuses a model that does not suit it.
Task make_task(const Config& config, int64_t memory_limit, DataIndex index, int threads = 1);

inline Task make_task(const Config& config, int64_t memory_limit) {
  return make_task(config, memory_limit, index_data(config.data));
}

/// A saved model's config with other evaluation samples. It cannot be trained.
Task make_inference_task(const Config& config, Data samples);

}  // namespace lockstep
