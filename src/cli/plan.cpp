#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/devices.h"
#include "cli/setup.h"
#include "lockstep/cluster/resources.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/report/table.h"
#include "lockstep/train/fit.h"
#include "lockstep/train/saved_model.h"
#include "lockstep/train/step_work.h"
#include "lockstep/train/tokenizers.h"

namespace lockstep::cli {
namespace {

std::string as_tables(const JobPlan& plan, const Task& task, const Target& target, int64_t free_bytes) {
  Table layers{{"Layer", "Op", "Output"}};
  for (const LayerOutput& layer : plan.layers) layers.push_back({layer.path, layer.op, to_string(layer.type)});

  Table parameters{{"Parameter", "Shape", "Count", "Size"}};
  for (const State& state : plan.states) {
    if (state.kind != StateKind::kParameter) continue;
    parameters.push_back({state.name + (state.trainable ? "" : " (frozen)"), to_string(state.logical_shape),
                          format_count(state.logical_shape.elements()), format_bytes(state.logical_type().bytes())});
  }
  const int64_t count = plan.parameter_count();
  parameters.push_back({"total", "", format_count(count), format_bytes(count * size_of(DType::kF32))});

  Table memory{{"Memory for each rank", "Size"}};
  for (const MemoryItem& item : plan.memory) memory.push_back({item.name, format_bytes(item.bytes)});
  memory.push_back({"total", format_bytes(plan.total_memory_bytes())});
  memory.push_back({target.has_own_memory() ? "free on the card" : "free here", format_bytes(free_bytes)});

  return fmt::format("{}\n{}\n{}\n{} of {} in micro-batches of {}, on {} of {}, in {}{}", format_table(layers, 2),
                     format_table(parameters, 2), format_table(memory, 1),
                     count_of(task.schedule.total_steps(), "step"), count_of(task.config.train.batch_size, "sample"),
                     plan.options.micro_batch_size, count_of(plan.options.ranks, "rank"), target.description(),
                     to_string(plan.options.precision), plan.options.recompute ? ", recomputing activations" : "");
}

Record work_record(const Work& work) {
  Record by_op;
  int64_t all_bytes = 0;
  for (const auto& [op, bytes] : work.bytes_by_op) {
    by_op.add(op, bytes);
    all_bytes += bytes;
  }
  std::vector<Record> exchanges;
  exchanges.reserve(work.exchanges.size());
  for (const auto& [bytes, flops_before] : work.exchanges)
    exchanges.push_back({{"bytes", bytes}, {"flops_before", flops_before}});
  return {
      {"launches", work.launches},           {"flops", work.flops},           {"bytes", all_bytes},
      {"product_bytes", work.product_bytes}, {"bytes_by_op", by_op.nested()}, {"exchanges", Record::list(exchanges)}};
}

std::string as_json(const JobPlan& plan, const Task& task, const Target& target, int64_t free_bytes) {
  const auto list = [](const Shape& shape) { return Record::Json{to_string(shape)}; };
  std::vector<Record> layers;
  layers.reserve(plan.layers.size());
  for (const LayerOutput& layer : plan.layers) {
    layers.push_back({{"name", layer.path}, {"op", layer.op}, {"shape", list(layer.type.shape)}});
  }
  std::vector<Record> tensors;
  for (const State& state : plan.states) {
    if (state.kind != StateKind::kParameter) continue;
    tensors.push_back({{"name", state.name},
                       {"shape", list(state.logical_shape)},
                       {"count", state.logical_shape.elements()},
                       {"trainable", state.trainable}});
  }

  return Record{{"parameters", plan.parameter_count()},
                {"trainable_parameters", plan.parameter_count(/*trainable_only=*/true)},
                {"steps", task.schedule.total_steps()},
                {"batch_size", task.config.train.batch_size},
                {"micro_batch_size", plan.options.micro_batch_size},
                {"recompute", plan.options.recompute},
                {"ranks", plan.options.ranks},
                {"device", target.name()},
                {"precision", to_string(plan.options.precision)},
                {"memory_bytes", plan.memory_record().nested()},
                {"free_memory_bytes", free_bytes},
                {"fits", plan.total_memory_bytes() <= free_bytes},
                {"work", work_record(work_of_step(plan, task.config.train.batch_size)).nested()},
                {"tensors", Record::list(tensors)},
                {"layers", Record::list(layers)}}
      .json();
}

}  // namespace

ExitStatus run_plan(const Arguments& arguments, const Cluster& cluster) {
  cluster.on_root([&] {
    const Config config = Config::load(arguments.config, settings_of(arguments), describe_pretrained);
    const auto [target, ranks, free_bytes] = planned_machine(arguments, config, cluster);
    DataIndex index = index_data(config.data);
    index.tokenizer = find_tokenizer(config);
    const int threads = share_of_cores(usable_cores(), {usable_cores()});
    const Task task = make_task(config, free_memory_bytes(), std::move(index), threads);
    const PlanOptions options{
        .ranks = ranks, .ranks_on_host = ranks, .precision = choose_precision(config.train, *target)};
    const JobPlan plan = plan_within(task, *target, options, free_bytes);
    print_result(arguments.json ? as_json(plan, task, *target, free_bytes)
                                : as_tables(plan, task, *target, free_bytes));
    if (const auto misfit = explain_misfit(plan, task, *target, free_bytes)) log::warning_line(*misfit);
  });
  return ExitStatus::kDone;
}

}  // namespace lockstep::cli
