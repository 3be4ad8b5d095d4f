#pragma once

#include <optional>
#include <vector>

#include "lockstep/compile/buckets.h"
#include "lockstep/plan/job_plan.h"

namespace lockstep {

/// A plan under construction, with its inputs.
struct Planner {
  Builder builder(bool training) const;
  /// lockstep::read_loss_scale() for this job's batch.
  Value read_loss_scale(const Scope& scope) const;
  /// Adds the model and its loss for a micro-batch of one length bucket, with what its layers add to the objective.
  Objective add_forward_pass(Builder& builder, std::size_t length_bucket) const;

  const Task& task;
  const Target& target;
  JobPlan& plan;
};

/// The states in which a step sums, in two runs that are each contiguous in memory.
struct SumLayout {
  std::vector<const State*> whole;     ///< Every rank has all of these. They end with the gradients that are not below.
  std::vector<const State*> matrices;  ///< The gradients that are sharded or in bf16. See scatter_gradients().
};

/// The gradient buckets of each run of a SumLayout, in the order in which the backward pass completes them.
struct GradientExchange {
  std::vector<GradientBucket> whole;
  std::vector<GradientBucket> matrices;
};

/// Plans the program that changes `parameters`, each of which has a gradient among the `sums`.
GradientExchange plan_update(const Planner& job, const SumLayout& sums, std::span<const State* const> parameters,
                             std::span<const StepSum> layer_sums);

/// Plans a length bucket's programs for training. The first call also lays out the step's sums and plans the
/// update, and leaves in `exchange` how the ranks add up those sums.
void plan_training(const Planner& job, std::size_t length_bucket, std::optional<GradientExchange>& exchange);

void plan_evaluation(const Planner& job, std::size_t length_bucket);

/// The memory of one rank, by category.
std::vector<MemoryItem> itemize_memory(const Planner& job);

}  // namespace lockstep
