#include "lockstep/plan/job_plan.h"

#include <algorithm>

#include "lockstep/core/error.h"
#include "lockstep/decode/translation.h"
#include "lockstep/optim/optimizer.h"
#include "plan/planner.h"

namespace lockstep {
namespace {

/// Smaller batch norm groups cost accuracy (Wu and He 2018), so by default adding ranks must not make them smaller.
constexpr int64_t kLeastAutomaticNormGroup = 32;

NormGroup choose_norm_group(const Config& config, const PlanOptions& options) {
  using enum BatchNormMode;
  if (options.purpose != Purpose::kTraining) return {};
  const BatchNormMode mode = config.model->batch_norm();
  // A new head is fitted to the features that the running statistics give. A small batch's own give other features.
  if (mode == kAuto && config.pretrained) return {.frozen = true};
  const bool is_small = !config.train.micro_batch_size && options.micro_batch_size < kLeastAutomaticNormGroup;
  if (mode == kSynchronized || (mode == kAuto && is_small)) return {.ranks = options.ranks, .rank = options.rank};
  return {.frozen = mode == kFrozen};
}

/// The programs with which evaluation translates, for BLEU.
DecodingPlan plan_translation(const Planner& job) {
  const auto& model = *job.task.config.model->as<TextModel>();
  const int64_t longest = job.task.data.layout.type_of(field::kLabels).shape.elements();
  return plan_decoding(model, job.target,
                       {.sequences = 8 * kTranslationSearch.beams,
                        .capacity = longest_translation(longest, model.max_context),
                        .precision = job.plan.options.precision,
                        .source_capacity = longest,
                        .seed = job.task.config.train.seed});
}

Program plan_weight_rounding(const Planner& job) {
  Builder rounding = job.builder(/*training=*/false);
  add_weight_rounding(Scope(rounding));
  return plan_memory(std::move(rounding.graph), job.target);
}

}  // namespace

std::vector<const Program*> JobPlan::programs() const {
  std::vector all{&update, &round_weights};
  for (const LengthBucketPrograms& bucket : length_buckets)
    all.insert(all.end(),
               {&bucket.accumulate, &bucket.accumulate_and_reduce, &bucket.gather_and_accumulate, &bucket.replay});
  for (const Program& program : evaluate) all.push_back(&program);
  return all;
}

Graphs JobPlan::graphs() const {
  Graphs all = decoding ? decoding->graphs() : Graphs{};
  for (const Program* program : programs()) all.push_back(&program->graph);
  all.push_back(&updates_of_other_ranks);
  return all;
}

JobPlan plan_job(const Task& task, const Target& target, const PlanOptions& options) {
  if (task.config.train.bf16_state && options.purpose == Purpose::kTraining && options.precision != DType::kBF16) {
    refuse(R"(train.state_precision "bf16" keeps no weights in f32, so train.precision must be "bf16" or "auto")");
  }
  if (task.config.train.fp8 && options.purpose == Purpose::kTraining && options.precision == DType::kF32) {
    refuse(R"(train.fp8 keeps all but its products in 16 bits, so train.precision must be "bf16", "f16" or "auto")");
  }
  if (task.config.train.reproducible && options.purpose == Purpose::kTraining && options.precision == DType::kF16) {
    refuse(R"(train.reproducible cannot tell an overflow of f16's loss scale from divergence; use "f32" or "bf16")");
  }
  JobPlan plan{.options = options, .norm_group = choose_norm_group(task.config, options)};
  const Planner job{task, target, plan};
  if (options.purpose == Purpose::kTraining) plan.length_buckets.resize(task.data.layout.length_buckets());
  if (!task.data.eval_sets.empty() || task.may_fit_head())
    plan.evaluate.resize(task.data.eval_layout().length_buckets());
  // The longest length bucket comes first, and lays out the sums for all.
  std::optional<GradientExchange> exchange;
  for (std::size_t bucket = plan.length_buckets.size(); bucket-- > 0;) plan_training(job, bucket, exchange);
  for (std::size_t bucket = plan.evaluate.size(); bucket-- > 0;) plan_evaluation(job, bucket);
  if (task.config.train.bleu && !task.data.eval_sets.empty() && options.layer.empty())
    plan.decoding = plan_translation(job);
  plan.round_weights = plan_weight_rounding(job);

  for (const Program* program : plan.programs()) {
    verify(*program, plan.states.bytes());
    plan.arena_bytes = std::max(plan.arena_bytes, program->arena_bytes);
  }
  plan.memory = itemize_memory(job);
  return plan;
}

}  // namespace lockstep
