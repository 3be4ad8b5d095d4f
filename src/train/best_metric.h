#pragma once

#include "lockstep/checkpoint/checkpoint.h"
#include "lockstep/plan/job_plan.h"

/// What checkpoint.best and train.patience go by.
namespace lockstep {

/// The number of the evaluation set whose records decide which checkpoint is best. Refuses a checkpoint.best that names
/// a set or a metric which the job does not have.
std::size_t deciding_set(const Task& task, const JobPlan& plan);

/// Whether a checkpoint's job chose its best as this job does, on the same data.
bool measures_the_same(const Manifest& manifest, const Task& task);

inline bool is_better(const BestConfig& config, double value, double best) {
  return config.highest ? value > best : value < best;
}

/// Counts an evaluation for early stopping.
Plateau after_evaluation(const Plateau& plateau, const BestConfig& config, int64_t step, double value);
/// The plateau with which a run goes on from a checkpoint.
Plateau plateau_for(const Task& task, const Manifest& manifest);
inline bool is_out_of_patience(const Plateau& plateau, const TrainConfig& train) {
  return train.patience && plateau.evaluations >= *train.patience;
}

}  // namespace lockstep
