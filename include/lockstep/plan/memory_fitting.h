#pragma once

#include <optional>
#include <string>

#include "lockstep/plan/job_plan.h"

/// Fitting a job into the memory that is free, before anything is allocated.
namespace lockstep {

/// The config's precision, with "auto" decided.
DType choose_precision(const Config& config, const Target& target, Purpose purpose);

/// What "auto" chose when the run last had this many ranks. Reusing the choices keeps the rounding the same.
struct EarlierChoices {
  std::optional<int64_t> micro_batch_size;
  std::optional<int64_t> loss_chunk;
  std::optional<Sharding> sharding;
  std::optional<bool> fusions;
};

/// Plans the job, deciding what the config leaves to "auto". The micro-batch size divides the batch evenly among the
/// ranks, in the fewest accumulation steps that fit. If even the smallest size does not fit, it tries each sharding,
/// then all of that again with recomputation, and then with smaller loss chunks. If nothing fits, it returns the last
/// plan tried.
JobPlan plan_within(const Task& task, const Target& target, PlanOptions options, int64_t memory_bytes,
                    const EarlierChoices& earlier = {});

/// For the log, such as "the weights are sharded over 8 ranks, in 4 replicas". Empty if nothing is sharded.
std::string describe_sharding(const PlanOptions& options);

/// For the log, such as "bf16 with fp8 products".
std::string describe_precision(const JobPlan& plan, const Config& config);

/// Logs the savings that "auto" has chosen.
void log_savings(const Task& task, const Target& target, const PlanOptions& options);

/// Warns if the config asks for sharding, but train.shard_ranks allows no group among these ranks.
void warn_of_unmet_sharding(const TrainConfig& train, const PlanOptions& options);

/// Plans the job with every memory saving that "auto" allows.
JobPlan plan_leanest(const Task& task, const Target& target, PlanOptions options);

/// The largest micro-batch up to `most` that fits, or 0.
int64_t largest_that_fits(const Task& task, const Target& target, PlanOptions options, int64_t most,
                          int64_t memory_bytes);

/// If the plan does not fit, returns a message with the sizes, the largest tensors, and settings that are verified to
/// make it fit.
std::optional<std::string> explain_misfit(const JobPlan& plan, const Task& task, const Target& target,
                                          int64_t memory_bytes);

}  // namespace lockstep
