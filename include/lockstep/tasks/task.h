#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lockstep/config/config.h"
#include "lockstep/data/dataset.h"
#include "lockstep/graph/scope.h"
#include "lockstep/optim/schedule.h"

namespace lockstep {

struct Metric {
  std::string name;
  Value sum;
};

/// f32[1] sums over a micro-batch's real samples or tokens. The loop divides each by the total of `count`.
struct Objective {
  Value loss;
  Value count;
  std::vector<Metric> metrics;
};

/// A model joined to its data, loss and metrics: all that the training loop knows of either.
struct Task {
  Config config;  ///< With all that the data could tell filled in.
  Data data;
  Schedule schedule;
  /// Adds the model and its loss for a micro-batch's inputs and labels.
  std::function<Objective(const Scope& scope, Value inputs, Value labels)> objective;
  int64_t tokens_per_sample = 0;  ///< 0 unless the samples are text.
  TokenizerFiles tokenizer;       ///< For the checkpoints to carry.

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
