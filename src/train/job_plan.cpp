#include "lockstep/train/job_plan.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "lockstep/compile/buckets.h"
#include "lockstep/compile/differentiate.h"
#include "lockstep/compile/simplify.h"
#include "lockstep/compile/step_sums.h"
#include "lockstep/data/batch_stream.h"
#include "lockstep/data/order.h"
#include "lockstep/decode/translation.h"
#include "lockstep/nn/batch.h"
#include "lockstep/ops/elementwise.h"
#include "lockstep/ops/update.h"
#include "lockstep/optim/optimizer.h"
#include "lockstep/tasks/freeze.h"
#include "train/dump.h"

namespace lockstep {
namespace {

/// Large enough to use a link's bandwidth, and small enough that most are sent while the backward pass still runs.
constexpr int64_t kBucketBytes = 16 * kMebibyte;
constexpr int64_t kLastBucketBytes = kMebibyte;

/// The last value that the layer, or one within it, computes.
Value output_of(const Graph& graph, const std::string& layer) {
  std::optional<Value> output;
  std::vector<std::string> outermost_layers;
  for (const Node& node : graph.nodes) {
    if (node.inputs.empty() || node.path == "loss") continue;
    if (node.path == layer || node.path.starts_with(layer + ".")) output = node.outputs.front();
    const std::string outermost = node.path.substr(0, node.path.find('.'));
    if (std::ranges::count(outermost_layers, outermost) == 0) outermost_layers.push_back(outermost);
  }
  if (!output) {
    refuse("the model has no layer \"{}\"; it has {}, and those within them, which `lockstep plan` lists", layer,
           fmt::join(outermost_layers, ", "));
  }
  return *output;
}

/// Smaller groups cost accuracy (Wu and He 2018), so by default they must not follow from the number of ranks.
constexpr int64_t kLeastAutomaticNormGroup = 32;

NormGroup choose_norm_group(const Config& config, const PlanOptions& options) {
  using enum BatchNormMode;
  if (options.purpose != Purpose::kTraining) return {};
  const BatchNormMode mode = config.model->batch_norm();
  const bool is_small = !config.train.micro_batch_size && options.micro_batch_size < kLeastAutomaticNormGroup;
  if (mode == kSynchronized || (mode == kAuto && is_small)) return {.ranks = options.ranks, .rank = options.rank};
  return {.frozen = mode == kFrozen};
}

class JobPlanner {
 public:
  JobPlanner(const Task& task, const Target& target, JobPlan& plan) : task_(task), target_(target), plan_(plan) {}

  /// The longest bucket comes first, and lays out the sums for all.
  void plan_training(std::size_t bucket) {
    Builder step = builder(/*training=*/true);
    const Objective objective = add_forward_pass(step, bucket);
    const bool is_first = sums_.empty();
    if (is_first) {
      check_freeze_patterns(task_.config.freeze, plan_.states);
      record_layers(step.graph);
      plan_.needs_two_rows = step.needs_two_rows;
      // Every batch norm may be frozen.
      if (step.step_sums.empty()) plan_.norm_group = {.frozen = plan_.norm_group.frozen};
    }

    std::vector<NamedSum> summands{{kStepLoss, objective.loss}, {kStepCount, objective.count}};
    for (const StepSum& sum : step.step_sums) summands.push_back({sum.name, {sum.term}});
    std::map<std::string, Value> dumped = activations_to_dump(step.graph, plan_.options.dump);
    const std::vector<const State*> parameters = add_backward_pass(step, summands, dumped);

    const TrainConfig& train = task_.config.train;
    const PlanOptions& options = plan_.options;
    const int64_t micro_batches = ceil_div(train.batch_size, options.micro_batch_size);
    // Rank 0 takes the most turns.
    const bool only_turn = Deal{train.batch_size, options.micro_batch_size, options.ranks}.turns() == 1;
    std::vector<const State*> sums =
        train.reproducible ? accumulate_in_fixed_point(step.graph, plan_.states, std::move(summands), micro_batches)
                           : accumulate(step.graph, plan_.states, std::move(summands), only_turn);
    if (is_first) {
      sums_ = std::move(sums);
      plan_update(parameters, step.step_sums);
    }
    BucketPrograms& programs = plan_.buckets[bucket];
    std::vector<Value> results;
    for (const auto& [name, value] : dumped) {
      programs.dumped.push_back(name);
      results.push_back(value);
    }
    prune(step.graph, results);
    fuse(step.graph, results);

    if (!only_turn) programs.accumulate = plan_memory(step.graph, target_);
    if (options.ranks > 1) reduce_buckets(step.graph, buckets_);
    programs.accumulate_and_reduce = plan_memory(std::move(step.graph), target_, results);
  }

  void plan_evaluation(std::size_t bucket) {
    Builder evaluation = builder(/*training=*/false);
    const Objective objective = add_forward_pass(evaluation, bucket);
    const auto total = [&](const Terms& terms) {
      return std::accumulate(terms.begin() + 1, terms.end(), terms.front(), [&](Value sum, Value term) {
        return Scope(evaluation, "loss").emit(ops::Add{}, sum, term);
      });
    };
    std::vector results{total(objective.count), total(objective.loss)};
    plan_.metric_names = {"loss"};
    for (const Metric& metric : objective.metrics) {
      results.push_back(total(metric.sum));
      plan_.metric_names.push_back(metric.name);
    }
    if (!plan_.options.layer.empty()) results = {output_of(evaluation.graph, plan_.options.layer)};
    prune(evaluation.graph, results);
    fuse(evaluation.graph, results);
    plan_.buckets[bucket].evaluate = plan_memory(std::move(evaluation.graph), target_, results);
  }

  void plan_translation() {
    const auto& model = *task_.config.model->as<TextModel>();
    const int64_t longest = task_.data.layout.labels.elements();
    plan_.decoding = plan_decoding(model, target_,
                                   {8 * kTranslationSearch.beams, longest_translation(longest, model.max_context),
                                    plan_.options.precision, longest, task_.config.train.seed});
  }

  void plan_weight_rounding() {
    Builder rounding = builder(/*training=*/false);
    add_weight_rounding(Scope(rounding));
    plan_.round_weights = plan_memory(std::move(rounding.graph), target_);
  }

 private:
  Builder builder(bool training) const {
    return {plan_.states,
            training,
            plan_.options.precision,
            task_.config.train.seed,
            [this](const std::string& parameter) { return is_chosen(task_.config.freeze, parameter); },
            plan_.options.loss_chunk,
            !plan_.options.layer.empty(),
            plan_.norm_group,
            /*keeps_masters=*/plan_.options.purpose == Purpose::kTraining};
  }

  Objective add_forward_pass(Builder& builder, std::size_t bucket) const {
    const Scope scope(builder);
    const Data& data = task_.data;
    const SampleLayout sample = (builder.training ? data.layout : data.eval_layout()).of_bucket(bucket);
    const int64_t rows = plan_.options.micro_batch_size;
    const auto transfer = [&](const std::string& name, DType dtype, const auto& shape_of) {
      const int64_t most = std::max(shape_of(data.layout).elements(), shape_of(data.eval_layout()).elements());
      return scope.transfer_part(name, {dtype, {rows, most}}, shape_of(sample).prepended(rows));
    };
    const Value inputs =
        transfer(nn::kBatchInputs, sample.input.dtype, [](const SampleLayout& of) { return of.input.shape; });
    const Value labels = transfer(nn::kBatchLabels, DType::kI32, [](const SampleLayout& of) { return of.labels; });
    Objective objective = task_.objective(scope, inputs, labels);
    if (builder.training) objective.loss.insert(objective.loss.end(), builder.losses.begin(), builder.losses.end());
    for (const LayerMetric& metric : builder.metrics) objective.metrics.push_back({metric.name, {metric.sum}});
    return objective;
  }

  void record_layers(const Graph& graph) {
    for (const Node& node : graph.nodes) {
      if (node.has_kernel()) {
        plan_.layers.push_back({node.path, std::string(node.op.name()), node.outputs.front().type});
      }
    }
  }

  /// The summands begin with the loss and its count. Appends one for each parameter that gets a gradient, and returns
  /// those parameters. All other sums are complete before any gradient is, so the gradients will lie side by side.
  /// The activations in `dumped` are joined by their gradients.
  std::vector<const State*> add_backward_pass(Builder& step, std::vector<NamedSum>& summands,
                                              std::map<std::string, Value>& dumped) const {
    std::erase_if(step.parameters, [](const ParameterUse& use) { return !use.master->trainable; });
    std::vector<Value> sources;
    sources.reserve(step.parameters.size());
    for (const ParameterUse& use : step.parameters) sources.push_back(use.value);
    if (!plan_.options.recompute) {
      std::erase_if(step.segments, [](const Segment& segment) { return segment.kind == Segment::Kind::kRecomputable; });
    }

    const Value one = Scope(step, "loss").emit(ops::Fill{{1}, 1});
    std::vector<GradientSeed> seeds;
    for (const Value& term : summands[0].terms) seeds.push_back({term, one});
    // A chunk of the loss then runs only once, right before its gradients.
    std::vector<Value*> read_late;
    for (const int index : {0, 1}) {
      for (Value& term : summands[index].terms) read_late.push_back(&term);
    }
    std::vector<Value> watched;
    watched.reserve(dumped.size());
    for (const auto& activation : dumped) watched.push_back(activation.second);
    const std::vector<std::vector<Value>> gradients =
        differentiate(step.graph, seeds, sources, step.segments, read_late, watched);
    auto next = watched.begin();
    for (const auto& activation : std::map(dumped)) {
      if (const Value gradient = *next++) dumped[name_of_activation_gradient(activation.first)] = gradient;
    }

    std::vector<const State*> parameters;
    for (std::size_t index = 0; index < gradients.size(); ++index) {
      if (gradients[index].empty()) continue;
      parameters.push_back(step.parameters[index].master);
      summands.push_back({gradient_name(parameters.back()->name), gradients[index]});
    }
    return parameters;
  }

  /// Declares padding after the gradients, which must be the last states so far, so that they come to whole shares.
  Sharding shard(const StateRef& gradients) const {
    const int64_t unit = plan_.options.ranks * ops::BlockNorms::kBlock;
    const TensorType padded = f32({round_up(gradients.type.shape.elements(), unit)});
    if (const int64_t missing = gradients.offset + padded.bytes() - plan_.states.bytes(); missing > 0) {
      plan_.states.declare({.name = "step.padding", .kind = StateKind::kSum, .type = {DType::kU8, {missing}}});
    }
    return {cut_into_buckets({gradients.offset, padded}, unit, kLastBucketBytes, kBucketBytes), plan_.options.ranks,
            plan_.options.rank, task_.config.train.reproducible};
  }

  /// The loss and the statistics are always summed in full, and in their own precision. So are sums in fixed point.
  void choose_buckets(std::size_t gradient_count, const std::optional<Sharding>& sharding) {
    const TrainConfig& train = task_.config.train;
    const auto cut = [](std::span<const State* const> sums) {
      return cut_into_buckets(span_of(sums), kTensorAlignment, kLastBucketBytes, kBucketBytes);
    };
    const std::span sums(sums_);
    for (const StateRef& span : cut(sums.first(sums.size() - (train.reproducible ? 0 : gradient_count))))
      buckets_.push_back({span});
    if (train.reproducible) return;
    for (const StateRef& span : sharding ? sharding->buckets : cut(sums.last(gradient_count))) {
      buckets_.push_back(
          {span, sharding ? ops::Collective::kReduceScatter : ops::Collective::kAllReduce, train.bf16_gradients});
    }
  }

  void plan_update(std::span<const State* const> parameters, std::span<const StepSum> sums) {
    const Config& config = task_.config;
    Builder update = builder(/*training=*/true);
    const std::vector<const State*> summed =
        config.train.reproducible ? add_float_sums(update.graph, plan_.states, sums_) : sums_;
    const StateRef gradients = span_of(std::span(summed).last(parameters.size()));
    const std::optional sharding = config.train.shard_optimizer ? std::optional(shard(gradients)) : std::nullopt;
    choose_buckets(parameters.size(), sharding);

    const Scope scope(update);
    const auto total = [&](const std::string& name) { return scope.read(plan_.states.at(name)); };
    const StepTotals totals{gradients, total(kStepLoss), total(kStepCount)};
    const Value control = sharding ? add_sharded_update(scope, config.optimizer, parameters, totals, *sharding)
                                   : add_update(scope, config.optimizer, parameters, totals);
    for (const StepSum& sum : sums) {
      if (sum.apply) sum.apply(scope / sum.name, total(sum.name), control);
    }
    plan_.update = plan_memory(std::move(update.graph), target_);
  }

  const Task& task_;
  const Target& target_;
  JobPlan& plan_;
  std::vector<const State*> sums_;  // As they lie in memory.
  std::vector<GradientBucket> buckets_;
};

std::vector<MemoryItem> itemize_memory(const JobPlan& plan, const Task& task, const Target& target) {
  const auto bytes_of = [&](StateKind kind) {
    int64_t bytes = 0;
    for (const State& state : plan.states) {
      bytes += state.kind == kind ? round_up(state.type.bytes(), kTensorAlignment) : 0;
    }
    return bytes;
  };
  // Training keeps its stream open while evaluation reads another.
  const int64_t streams = BatchStream::memory_bytes(task.data.layout, plan.options.micro_batch_size) +
                          BatchStream::memory_bytes(task.data.eval_layout(), plan.options.micro_batch_size);
  const int64_t reading = streams + task.data.decoding_bytes(plan.options.loader_threads);
  const int64_t on_host =
      target.has_own_memory() ? 0 : task.data.memory_bytes + plan.options.unforeseen_bytes + reading;
  const int64_t snapshot =
      target.has_own_memory() ? 0 : ceil_div(plan.snapshot_bytes(task.config), plan.options.ranks_on_host);
  return {{"parameters", bytes_of(StateKind::kParameter) + bytes_of(StateKind::kStatistic)},
          {"working_weights", bytes_of(StateKind::kWorking)},
          {"gradients", bytes_of(StateKind::kSum)},
          {"optimizer", bytes_of(StateKind::kOptimizer)},
          {"activations", plan.arena_bytes},
          {"decoding", plan.decoding ? plan.decoding->memory_bytes() : 0},
          {"data", on_host + bytes_of(StateKind::kTransfer)},
          {"reserve", target.reserve_bytes() + snapshot}};
}

}  // namespace

std::vector<const Program*> JobPlan::programs() const {
  std::vector all{&update, &round_weights};
  for (const BucketPrograms& bucket : buckets)
    all.insert(all.end(), {&bucket.accumulate, &bucket.accumulate_and_reduce, &bucket.evaluate});
  return all;
}

Graphs JobPlan::graphs() const {
  Graphs all = decoding ? decoding->graphs() : Graphs{};
  for (const Program* program : programs()) all.push_back(&program->graph);
  return all;
}

int64_t JobPlan::total_memory_bytes() const {
  return std::transform_reduce(memory.begin(), memory.end(), int64_t{0}, std::plus{},
                               [](const MemoryItem& item) { return item.bytes; });
}

Record JobPlan::memory_record() const {
  Record record;
  for (const MemoryItem& item : memory) record.add(item.name, item.bytes);
  return record.add("total", total_memory_bytes());
}

int64_t JobPlan::parameter_count(bool trainable_only) const {
  int64_t count = 0;
  for (const State& state : states) {
    if (state.kind == StateKind::kParameter && (state.trainable || !trainable_only)) {
      count += state.logical_shape.elements();
    }
  }
  return count;
}

int64_t JobPlan::snapshot_bytes(const Config& config) const {
  return !config.output_dir ? 0 : config.checkpoint.async ? checkpoint_bytes() : sharded_bytes();
}

int64_t JobPlan::checkpoint_bytes() const {
  int64_t bytes = 0;
  for (const State& state : states) {
    if (state.kind == StateKind::kParameter || state.kind == StateKind::kStatistic ||
        (state.kind == StateKind::kOptimizer && state.part_of.empty())) {
      bytes += state.logical_type().bytes();
    }
  }
  return bytes + sharded_bytes();
}

int64_t JobPlan::sharded_bytes() const {
  int64_t bytes = 0;
  for (const auto& tensor : states.sharded) bytes += tensor.second.bytes();
  return bytes;
}

JobPlan plan_job(const Task& task, const Target& target, const PlanOptions& options) {
  JobPlan plan{.options = options, .norm_group = choose_norm_group(task.config, options)};
  JobPlanner planner(task, target, plan);
  plan.buckets.resize(task.data.layout.buckets());
  for (std::size_t bucket = plan.buckets.size(); bucket-- > 0;) {
    if (options.purpose == Purpose::kTraining) planner.plan_training(bucket);
    if (task.data.eval) planner.plan_evaluation(bucket);
  }
  if (task.config.train.bleu && !task.data.references.empty()) planner.plan_translation();
  planner.plan_weight_rounding();

  for (const Program* program : plan.programs()) {
    verify(*program, plan.states.bytes());
    plan.arena_bytes = std::max(plan.arena_bytes, program->arena_bytes);
  }
  plan.memory = itemize_memory(plan, task, target);
  return plan;
}

}  // namespace lockstep
