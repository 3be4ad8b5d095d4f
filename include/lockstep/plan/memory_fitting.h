#pragma once

#include <optional>
#include <string>

#include "lockstep/plan/job_plan.h"

/// Fitting a job into the memory that is free, before anything is allocated.
namespace lockstep {

/// The config's precision, with "auto" decided.
DType choose_precision(const TrainConfig& config, const Target& target);

/// What "auto" chose when the run was last on this many ranks. Another choice would round differently.
struct EarlierChoices {
  std::optional<int64_t> micro_batch_size;
  std::optional<int64_t> loss_chunk;
};

/// Decides what the config leaves to "auto". The micro-batch shares the batch evenly among the ranks, in the fewest
/// accumulation steps that fit. Where not even the least one fits, it tries recomputing, and then smaller chunks of the
/// loss. If nothing fits, the plan is the last that was tried.
JobPlan plan_within(const Task& task, const Target& target, PlanOptions options, int64_t memory_bytes,
                    const EarlierChoices& earlier = {});

/// The plan with all that "auto" can do to save memory.
JobPlan plan_leanest(const Task& task, const Target& target, PlanOptions options);

/// The largest micro-batch up to `most` that fits, or 0.
int64_t largest_that_fits(const Task& task, const Target& target, PlanOptions options, int64_t most,
                          int64_t memory_bytes);

/// If the plan does not fit: the sizes, the largest tensors, and each setting that has been planned and makes it fit.
std::optional<std::string> explain_misfit(const JobPlan& plan, const Task& task, const Target& target,
                                          int64_t memory_bytes);

}  // namespace lockstep
