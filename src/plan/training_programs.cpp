// The passes that turn a model and its loss into the programs of a training step. plan_training() is the outline.

#include <fmt/ranges.h>

#include <algorithm>

#include "lockstep/compile/differentiate.h"
#include "lockstep/compile/simplify.h"
#include "lockstep/compile/step_sums.h"
#include "lockstep/core/error.h"
#include "lockstep/core/globs.h"
#include "lockstep/data/order.h"
#include "lockstep/ops/elementwise.h"
#include "lockstep/optim/optimizer.h"
#include "lockstep/plan/taps.h"
#include "plan/planner.h"

namespace lockstep {
namespace {

/// Refuses a glob that matches no parameter, and globs that leave nothing to train.
void check_freeze_globs(const std::vector<std::string>& globs, const StateTable& states) {
  std::vector<std::string> parameters;
  std::vector<std::string> outermost_layers;
  for (const State& state : states) {
    if (state.kind != StateKind::kParameter) continue;
    parameters.push_back(state.name);
    const std::string layer = state.name.substr(0, state.name.find('.'));
    if (outermost_layers.empty() || outermost_layers.back() != layer) outermost_layers.push_back(layer);
  }
  for (const std::string& glob : globs) {
    if (std::ranges::any_of(parameters, [&](const std::string& name) { return glob_matches(glob, name); })) continue;
    refuse("model.freeze: \"{}\" matches no parameter; the names start with {}, and `lockstep plan` lists them", glob,
           fmt::join(outermost_layers, ", "));
  }
  if (std::ranges::none_of(states, &State::trainable)) {
    refuse(R"(model.freeze leaves nothing to train; add a pattern that thaws, such as "!head")");
  }
}

/// Records in the plan what building the forward pass has revealed about the model.
void describe_model(const Planner& job, const Builder& step, const Objective& objective) {
  JobPlan& plan = job.plan;
  check_freeze_globs(job.task.config.freeze, plan.states);
  for (const Node& node : step.graph.nodes) {
    if (node.has_kernel()) plan.layers.push_back({node.path, std::string(node.op.name()), node.outputs.front().type});
  }
  for (const Metric& metric : objective.metrics) plan.step_metric_names.push_back(metric.name);
  plan.needs_two_rows = step.needs_two_rows;
  // If every batch norm is frozen, none is synchronized.
  if (step.step_sums.empty()) plan.norm_group = {.frozen = plan.norm_group.frozen};
}

/// What a step adds up over its micro-batches and ranks.
struct StepSummands {
  /// The gradients come last. All other sums are complete before any gradient is, so the gradients are contiguous.
  std::vector<NamedSum> sums;
  std::vector<const State*> parameters;  ///< The parameters that get a gradient.
};

StepSummands add_backward_pass(Builder& step, const Objective& objective, bool recompute, std::span<Value> watched) {
  StepSummands summands{{{kStepLoss, objective.loss}, {kStepCount, objective.count}}};
  for (const Metric& metric : objective.metrics) summands.sums.push_back({step_metric_name(metric.name), metric.sum});
  // The sums are read from the second run of a recomputed segment, so a chunk of the loss runs only once.
  std::vector<Value*> read_late;
  for (NamedSum& sum : summands.sums) {
    for (Value& term : sum.terms) read_late.push_back(&term);
  }

  std::erase_if(step.parameters, [](const ParameterUse& use) { return !use.master->trainable; });
  std::vector<Value> sources;
  sources.reserve(step.parameters.size());
  for (const ParameterUse& use : step.parameters) sources.push_back(use.value);
  if (!recompute)
    std::erase_if(step.segments, [](const Segment& segment) { return segment.kind == Segment::Kind::kRecomputable; });

  const Value one = Scope(step, "loss").emit(ops::Fill{{1}, 1});
  std::vector<GradientSeed> seeds;
  seeds.reserve(objective.loss.size());
  for (const Value& term : objective.loss) seeds.push_back({term, one});
  const std::vector<std::vector<Value>> gradients =
      differentiate(step.graph, seeds, sources, step.segments, read_late, watched);

  for (const StepSum& sum : step.step_sums) summands.sums.push_back({sum.name, {sum.term}});
  for (std::size_t index = 0; index < gradients.size(); ++index) {
    if (gradients[index].empty()) continue;
    summands.parameters.push_back(step.parameters[index].master);
    summands.sums.push_back({gradient_name(summands.parameters.back()->name), gradients[index]});
  }
  return summands;
}

}  // namespace

void plan_training(const Planner& job, std::size_t length_bucket, std::optional<GradientExchange>& exchange) {
  const TrainConfig& train = job.task.config.train;
  const PlanOptions& options = job.plan.options;
  // Rank 0 has the most micro-batches, so if it has one, no rank accumulates.
  const bool accumulates = BatchSplit{train.batch_size, options.micro_batch_size, options.ranks}.micro_batches() > 1;

  Builder step = job.builder(/*training=*/true);
  const Objective objective = job.add_forward_pass(step, length_bucket);
  if (!exchange) describe_model(job, step, objective);

  DumpedValues dumped(step.graph, options.dump);
  StepSummands summands = add_backward_pass(step, objective, options.recompute, dumped.watched());

  const std::vector<const State*> sums =
      train.reproducible ? accumulate_in_fixed_point(step.graph, job.plan.states, std::move(summands.sums),
                                                     ceil_div(train.batch_size, options.micro_batch_size))
                         : accumulate(step.graph, job.plan.states, std::move(summands.sums), !accumulates);
  if (!exchange) {
    for (const State* sum : sums) job.plan.summed_states.push_back(sum->name);
    exchange = plan_update(job, sums, summands.parameters, step.step_sums);
  }

  LengthBucketPrograms& programs = job.plan.length_buckets[length_bucket];
  const std::vector<Value> results = dumped.list(programs.dumped);
  prune(step.graph, results);
  fuse(step.graph, results);
  if (accumulates) programs.accumulate = plan_memory(step.graph, job.target);
  if (!accumulates && options.ranks > 1 && train.verify_every != 0)
    programs.replay = plan_memory(step.graph, job.target);
  if (options.ranks > 1) reduce_buckets(step.graph, *exchange);
  programs.accumulate_and_reduce = plan_memory(std::move(step.graph), job.target, results);
}

}  // namespace lockstep
