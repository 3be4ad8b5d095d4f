#pragma once

#include <map>
#include <string>
#include <vector>

#include "lockstep/backend/cpu/cpu_backend.h"
#include "lockstep/plan/memory_fitting.h"
#include "lockstep/replica/replica.h"
#include "lockstep/replica/weights.h"
#include "support/files.h"

namespace lockstep::test {

constexpr int64_t kAmpleMemory = int64_t{1} << 50;

/// A job on one rank, planned but not allocated.
struct Job {
  using Change = std::function<void(Task&)>;

  explicit Job(const Config& config, const Change& change = {})
      : backend(cpu::make_backend({.threads = 2}, cluster)), task(make_task(config, kAmpleMemory)) {
    if (change) change(task);
    plan = plan_within(task, *backend, {.precision = choose_precision(config, *backend, Purpose::kTraining)},
                       kAmpleMemory);
  }

  /// With dead memory poisoned.
  Replica replica() { return {task, plan, *backend, cluster, {.poison_dead_memory = true}}; }

  Cluster cluster;
  std::unique_ptr<Backend> backend;
  Task task;
  JobPlan plan;
};

/// A shipped config, in f32 unless the settings say otherwise.
inline Config shipped(const std::string& name, std::vector<Setting> settings = {}) {
  settings.insert(settings.begin(), {"train.precision", "f32"});
  return Config::load(source_path("configs/" + name + ".json"), settings);
}

inline std::vector<float> values_of(Replica& replica, const State& state) {
  std::vector<float> values(state.logical_shape.elements());
  replica.executor().read(state, std::as_writable_bytes(std::span(values)));
  return values;
}

/// The parameters and running statistics.
inline std::map<std::string, std::vector<float>> model_of(Replica& replica) {
  std::map<std::string, std::vector<float>> model;
  for (const State& state : replica.plan().states) {
    if (state.kind == StateKind::kParameter || state.kind == StateKind::kStatistic) {
      model[state.name] = values_of(replica, state);
    }
  }
  return model;
}

/// A job with its weights initialised.
struct Started : Job {
  explicit Started(const Config& config, const Change& change = {}) : Job(config, change) {
    initialize_weights(rank, cluster, config.train.seed);
  }

  void steps(int count, double learning_rate) {
    for (int step = 0; step < count; ++step) rank.step(learning_rate);
  }

  Replica rank = replica();
};

}  // namespace lockstep::test
