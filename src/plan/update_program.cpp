#include <algorithm>
#include <iterator>

#include "lockstep/compile/step_sums.h"
#include "lockstep/optim/optimizer.h"
#include "plan/planner.h"

namespace lockstep {
namespace {

/// Gradient buckets are large enough to use a link's bandwidth, and small enough that most are sent while the backward
/// pass still runs.
constexpr int64_t kBucketBytes = 16 * kMebibyte;
constexpr int64_t kLastBucketBytes = kMebibyte;

std::vector<GradientBucket> cut_sums(std::span<const State* const> sums, RankGroup group, bool in_bf16) {
  std::vector<GradientBucket> buckets;
  if (sums.empty()) return buckets;
  for (const StateRef& span : cut_into_buckets(span_of(sums), kTensorAlignment, kLastBucketBytes, kBucketBytes))
    buckets.push_back({span, group, in_bf16 && span.type.dtype == DType::kF32});
  return buckets;
}

/// Cuts the step's sums into gradient buckets. The loss, the statistics and fixed-point sums always travel in their own
/// precision. A share has already been summed within its group, and is left to be summed over the groups.
GradientExchange choose_buckets(const Planner& job, const SumLayout& sums, std::size_t whole_gradients) {
  const TrainConfig& train = job.task.config.train;
  if (train.reproducible) return {cut_sums(sums.whole, {}, /*in_bf16=*/false)};
  const std::span whole(sums.whole);
  GradientExchange exchange{cut_sums(whole.first(whole.size() - whole_gradients), {}, /*in_bf16=*/false)};
  std::ranges::move(cut_sums(whole.last(whole_gradients), {}, train.bf16_gradients),
                    std::back_inserter(exchange.whole));
  const RankGroup replicas = job.plan.options.sharding.replicas(job.plan.options.ranks);
  if (replicas.size > 1) exchange.matrices = cut_sums(sums.matrices, replicas, train.bf16_gradients);
  return exchange;
}

}  // namespace

GradientExchange plan_update(const Planner& job, const SumLayout& sums, std::span<const State* const> parameters,
                             std::span<const StepSum> layer_sums) {
  const Config& config = job.task.config;
  StateTable& states = job.plan.states;
  Builder update = job.builder(/*training=*/true);
  const Scope scope(update);
  const std::vector<const State*> in_f32 =
      config.train.reproducible ? add_float_sums(update.graph, states, sums.whole) : sums.whole;
  const std::size_t whole_gradients = parameters.size() - sums.matrices.size();
  std::optional<StateRef> whole;
  if (whole_gradients > 0) whole = span_of(std::span(in_f32).last(whole_gradients));
  const Value gradients = sums.matrices.empty()
                              ? scope.emit(whole.value())
                              : gather_gradient_norms(scope, whole, span_of(sums.matrices), sums.matrices[0]->share);

  const auto total = [&](const std::string& name) { return scope.read(states.at(name)); };
  const StepTotals totals{gradients, total(kStepLoss), total(kStepCount), job.read_loss_scale(scope / "update")};
  const UpdateRanks ranks{job.plan.options.ranks, job.plan.options.rank, job.plan.updates_of_other_ranks};
  const Value control = add_update(scope, config.optimizer, parameters, totals, ranks);
  for (const StepSum& sum : layer_sums) {
    if (sum.apply) sum.apply(scope / sum.name, total(sum.name), control);
  }
  if (config.train.average > 0) add_averaging(scope, config.train.average, parameters, control);
  job.plan.update = plan_memory(std::move(update.graph), job.target);
  return choose_buckets(job, sums, whole_gradients);
}

}  // namespace lockstep
