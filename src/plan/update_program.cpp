#include "lockstep/compile/step_sums.h"
#include "lockstep/ops/update.h"
#include "lockstep/optim/optimizer.h"
#include "plan/planner.h"

namespace lockstep {
namespace {

/// Gradient buckets are large enough to use a link's bandwidth, and small enough that most are sent while the backward
/// pass still runs.
constexpr int64_t kBucketBytes = 16 * kMebibyte;
constexpr int64_t kLastBucketBytes = kMebibyte;

/// Shards the gradients, which must be the last states so far. Pads them so that each rank gets whole blocks.
Sharding shard(const Planner& job, const StateRef& gradients) {
  JobPlan& plan = job.plan;
  const int64_t unit = plan.options.ranks * ops::BlockNorms::kBlock;
  const TensorType padded = f32({round_up(gradients.type.shape.elements(), unit)});
  if (const int64_t missing = gradients.offset + padded.bytes() - plan.states.bytes(); missing > 0) {
    plan.states.declare({.name = "step.padding", .kind = StateKind::kSum, .type = {DType::kU8, {missing}}});
  }
  return {cut_into_buckets({gradients.offset, padded}, unit, kLastBucketBytes, kBucketBytes), plan.options.ranks,
          plan.options.rank, job.task.config.train.reproducible};
}

/// Cuts the step's sums into gradient buckets. The loss, the statistics and fixed-point sums are always all-reduced
/// unsharded, in their own precision.
GradientExchange choose_buckets(const TrainConfig& train, std::span<const State* const> sums,
                                std::size_t gradient_count, const std::optional<Sharding>& sharding) {
  const auto cut = [](std::span<const State* const> some) {
    return cut_into_buckets(span_of(some), kTensorAlignment, kLastBucketBytes, kBucketBytes);
  };
  GradientExchange buckets;
  for (const StateRef& span : cut(sums.first(sums.size() - (train.reproducible ? 0 : gradient_count))))
    buckets.push_back({span});
  if (train.reproducible) return buckets;
  for (const StateRef& span : sharding ? sharding->buckets : cut(sums.last(gradient_count))) {
    buckets.push_back(
        {span, sharding ? ops::Collective::kReduceScatter : ops::Collective::kAllReduce, train.bf16_gradients});
  }
  return buckets;
}

}  // namespace

GradientExchange plan_update(const Planner& job, std::span<const State* const> sums,
                             std::span<const State* const> parameters, std::span<const StepSum> layer_sums) {
  const Config& config = job.task.config;
  StateTable& states = job.plan.states;
  Builder update = job.builder(/*training=*/true);
  const std::vector<const State*> in_f32 =
      config.train.reproducible ? add_float_sums(update.graph, states, sums) : std::vector(sums.begin(), sums.end());
  const StateRef gradients = span_of(std::span(in_f32).last(parameters.size()));
  const std::optional sharding = config.train.shard_optimizer ? std::optional(shard(job, gradients)) : std::nullopt;

  const Scope scope(update);
  const auto total = [&](const std::string& name) { return scope.read(states.at(name)); };
  const StepTotals totals{gradients, total(kStepLoss), total(kStepCount)};
  const UpdateRanks ranks{job.plan.options.ranks, job.plan.options.rank, job.plan.updates_of_other_ranks};
  const Value control = sharding ? add_sharded_update(scope, config.optimizer, parameters, totals, *sharding)
                                 : add_update(scope, config.optimizer, parameters, totals, ranks);
  for (const StepSum& sum : layer_sums) {
    if (sum.apply) sum.apply(scope / sum.name, total(sum.name), control);
  }
  if (config.train.average > 0) add_averaging(scope, config.train.average, parameters, control);
  job.plan.update = plan_memory(std::move(update.graph), job.target);
  return choose_buckets(config.train, sums, parameters.size(), sharding);
}

}  // namespace lockstep
