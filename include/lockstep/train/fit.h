#pragma once

#include <optional>
#include <string>

#include "lockstep/train/job_plan.h"

/// Fitting a job into the memory that is free, before anything is allocated.
namespace lockstep {

/// The config's precision, with "auto" decided.
DType choose_precision(const TrainConfig& config, const Target& target);

/// The config's micro-batch size if it states one. For "auto", the size that shares the batch evenly among the ranks in
/// the fewest turns that fit in `memory_bytes`; or the least that the model can learn from, if nothing fits.
int64_t choose_micro_batch_size(const Task& task, const Target& target, PlanOptions options, int64_t memory_bytes);

/// If the plan does not fit: the sizes, and what to change.
std::optional<std::string> explain_misfit(const JobPlan& plan, const Task& task, const Target& target,
                                          int64_t memory_bytes);

}  // namespace lockstep
