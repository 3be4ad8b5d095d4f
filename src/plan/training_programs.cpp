// The passes that turn a model and its loss into the programs of a training step. plan_training() is the outline.

#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "lockstep/compile/collectives.h"
#include "lockstep/compile/differentiate.h"
#include "lockstep/compile/fusions.h"
#include "lockstep/compile/gather_weights.h"
#include "lockstep/compile/scatter_gradients.h"
#include "lockstep/compile/simplify.h"
#include "lockstep/compile/step_sums.h"
#include "lockstep/core/error.h"
#include "lockstep/core/globs.h"
#include "lockstep/data/order.h"
#include "lockstep/nn/batch.h"
#include "lockstep/nn/lora.h"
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
  nn::check_lora_targets(step.policy, plan.states);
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
  std::vector<MatrixGradient> matrices;  ///< The gradients of SumLayout::matrices, which `sums` leaves out.
  std::vector<const State*> parameters;  ///< The parameters that get a gradient.
};

StepSummands add_backward_pass(const Planner& job, Builder& step, const Objective& objective,
                               std::span<Value> watched) {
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
  if (!job.plan.options.recompute)
    std::erase_if(step.segments, [](const Segment& segment) { return segment.kind == Segment::Kind::kRecomputable; });

  Value first_gradient = job.read_loss_scale(Scope(step, "loss"));
  if (!first_gradient) first_gradient = Scope(step, "loss").emit(ops::Fill{{1}, 1});
  std::vector<GradientSeed> seeds;
  seeds.reserve(objective.loss.size());
  for (const Value& term : objective.loss) seeds.push_back({term, first_gradient});
  const std::vector<std::vector<Value>> gradients =
      differentiate(step.graph, seeds, sources, step.segments, read_late, watched);

  for (const StepSum& sum : step.step_sums) summands.sums.push_back({sum.name, {sum.term}});
  for (std::size_t index = 0; index < gradients.size(); ++index) {
    if (gradients[index].empty()) continue;
    const State* parameter = step.parameters[index].master;
    summands.parameters.push_back(parameter);
    NamedSum gradient{gradient_name(parameter->name), gradients[index]};
    // Sums in fixed point stay whole on every rank.
    if ((parameter->is_sharded() || parameter->type.dtype == DType::kBF16) && !job.task.config.train.reproducible) {
      summands.matrices.push_back({parameter, std::move(gradient)});
    } else {
      summands.sums.push_back(std::move(gradient));
    }
  }
  return summands;
}

/// Applies cuda.fusions and train.fp8. The head and the embeddings lie outside the blocks, and never multiply in fp8.
void speed_up(const Planner& job, Builder& step, const StepSummands& summands, std::vector<Value> kept,
              Value position) {
  if (position) kept.push_back(position);  // Its readers are added later.
  for (const NamedSum& sum : summands.sums) std::ranges::copy(sum.terms, std::back_inserter(kept));
  for (const MatrixGradient& matrix : summands.matrices)
    std::ranges::copy(matrix.summand.terms, std::back_inserter(kept));
  Rewrites rewrites{.fusions = job.plan.options.fusions};
  if (job.task.config.train.fp8) {
    rewrites.in_fp8 = [&](const std::string& path) {
      return std::ranges::any_of(step.blocks, [&](const std::string& block) { return path.starts_with(block + "."); });
    };
  }
  rewrite_for_speed(step.graph, kept, rewrites);
}

/// Finishes the programs of a micro-batch from its forward and backward pass, in which the whole sums are already
/// added up. The programs differ in what they exchange with other ranks.
class MicroBatchPrograms {
 public:
  /// `position` is for ScatterOptions.
  MicroBatchPrograms(const Planner& job, Graph graph, std::vector<MatrixGradient> matrices, bool accumulates,
                     Value position)
      : job_(job),
        graph_(std::move(graph)),
        matrices_(std::move(matrices)),
        accumulates_(accumulates),
        position_(position) {}

  /// A micro-batch that is not a rank's last.
  Program early(bool is_first) const {
    Graph graph = graph_;
    if (keeps_local_sums()) {
      std::vector<NamedSum> local;
      local.reserve(matrices_.size());
      for (const MatrixGradient& gradient : matrices_) local.push_back({local_name(gradient), gradient.summand.terms});
      accumulate(graph, states_, std::move(local));
    } else {
      scatter_gradients(graph, states_, matrices_, scatter_options());
    }
    simplify_and_gather(graph, is_first, {});
    return lay_out(std::move(graph), {});
  }

  /// Call it after early(), which declares the local sums.
  Program last(const GradientExchange& exchange, std::span<const Value> results) const {
    Graph graph = graph_;
    std::vector<MatrixGradient> gradients = matrices_;
    if (keeps_local_sums()) {
      // The local sums are read first of all, so that fusion can make each the addend of a gradient's node.
      std::vector<Node> passes = std::exchange(graph.nodes, {});
      for (MatrixGradient& gradient : gradients) {
        const State& local = states_.at(local_name(gradient));
        gradient.summand.terms.push_back(Emitter{graph, local.name}(StateRef{local.offset, local.type}));
      }
      std::ranges::move(passes, std::back_inserter(graph.nodes));
    }
    scatter_gradients(graph, states_, gradients, scatter_options());
    simplify_and_gather(graph, /*is_first=*/!accumulates_, results);
    if (options_.ranks > 1) {
      reduce_buckets(graph, exchange.whole);
      reduce_buckets(graph, exchange.matrices);
    }
    return lay_out(std::move(graph), results);
  }

  /// Exchanges nothing but weights.
  Program replay() const {
    Graph graph = graph_;
    drop_collectives(graph);
    const std::vector<Value> results = condense_gradients(graph, matrices_);
    simplify_and_gather(graph, /*is_first=*/true, results);
    return lay_out(std::move(graph), results);
  }

  bool keeps_working_weights() const { return options_.sharding.level == Sharding::Level::kOptimizer; }

 private:
  static std::string local_name(const MatrixGradient& gradient) { return gradient.summand.name + ".local"; }

  /// Whether a rank adds up its micro-batches in whole f32 sums, and sends only the totals. That keeps the traffic of a
  /// sharded optimizer at that of an all-reduce.
  bool keeps_local_sums() const {
    return keeps_working_weights() && accumulates_ && !job_.task.config.train.bf16_state;
  }

  ScatterOptions scatter_options() const {
    const TrainConfig& train = job_.task.config.train;
    return {.in_bf16 = train.bf16_gradients,
            .accumulates = accumulates_ && !keeps_local_sums(),
            .seed = train.seed,
            .position = position_};
  }

  void simplify_and_gather(Graph& graph, bool is_first, std::span<const Value> results) const {
    unpack_at_each_use(graph);
    prune(graph, results);
    fuse(graph, results);
    const Gathering into_state = is_first ? Gathering::kIntoState : Gathering::kDone;
    gather_weights(graph, states_, keeps_working_weights() ? into_state : Gathering::kIntoArena);
  }

  Program lay_out(Graph graph, std::span<const Value> results) const {
    wait_in_order(graph);
    return plan_memory(std::move(graph), job_.target, results);
  }

  const Planner& job_;
  const PlanOptions& options_ = job_.plan.options;
  StateTable& states_ = job_.plan.states;
  Graph graph_;
  std::vector<MatrixGradient> matrices_;
  bool accumulates_;
  Value position_;
};

}  // namespace

void plan_training(const Planner& job, std::size_t length_bucket, std::optional<GradientExchange>& exchange) {
  const TrainConfig& train = job.task.config.train;
  const PlanOptions& options = job.plan.options;
  // Rank 0 has the most micro-batches, so if it has one, no rank accumulates.
  const bool accumulates = BatchSplit{train.batch_size, options.micro_batch_size, options.ranks}.micro_batches() > 1;

  Builder step = job.builder(/*training=*/true);
  // Read first, since a gradient may be rounded anywhere in the backward pass.
  const Value position = train.bf16_state ? nn::stream_positions(Scope(step), options.micro_batch_size) : Value{};
  const Objective objective = job.add_forward_pass(step, length_bucket);
  if (!exchange) describe_model(job, step, objective);

  DumpedValues dumped(step.graph, options.dump);
  StepSummands summands = add_backward_pass(job, step, objective, dumped.watched());
  const std::vector<Value> results = dumped.list(job.plan.length_buckets[length_bucket].dumped);
  speed_up(job, step, summands, results, position);

  SumLayout sums;
  sums.whole = train.reproducible ? accumulate_in_fixed_point(step.graph, job.plan.states, std::move(summands.sums),
                                                              ceil_div(train.batch_size, options.micro_batch_size))
                                  : accumulate(step.graph, job.plan.states, std::move(summands.sums), !accumulates);
  sums.matrices = declare_matrix_sums(step.graph, job.plan.states, summands.matrices);
  if (!exchange) {
    for (const State* sum : sums.whole) job.plan.summed_states.push_back(sum->name);
    exchange = plan_update(job, sums, summands.parameters, step.step_sums);
  }

  const MicroBatchPrograms variants(job, std::move(step.graph), std::move(summands.matrices), accumulates, position);
  LengthBucketPrograms& programs = job.plan.length_buckets[length_bucket];
  if (accumulates) programs.accumulate = variants.early(/*is_first=*/false);
  if (accumulates && variants.keeps_working_weights())
    programs.gather_and_accumulate = variants.early(/*is_first=*/true);
  programs.accumulate_and_reduce = variants.last(*exchange, results);
  if (options.ranks > 1 || !sums.matrices.empty()) programs.replay = variants.replay();
}

}  // namespace lockstep
