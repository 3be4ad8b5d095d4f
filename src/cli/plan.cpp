#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/devices.h"
#include "cli/setup.h"
#include "lockstep/cluster/resources.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/report/table.h"
#include "lockstep/train/fit.h"
#include "lockstep/train/run_files.h"
#include "lockstep/train/saved_model.h"
#include "lockstep/train/step_work.h"
#include "lockstep/train/tokenizers.h"
#include "lockstep/train/weights.h"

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
                {"loss_chunk", plan.options.loss_chunk},
                {"ranks", plan.options.ranks},
                {"device", target.name()},
                {"precision", to_string(plan.options.precision)},
                {"memory_bytes", plan.memory_record().nested()},
                {"free_memory_bytes", free_bytes},
                {"fits", plan.total_memory_bytes() <= free_bytes},
                {"work", work_record(work_of_step(plan, target, task.config.train.batch_size)).nested()},
                {"tensors", Record::list(tensors)},
                {"layers", Record::list(layers)}}
      .json();
}

std::string describe_generating(const Config& config, const Target& target, int64_t free_bytes, bool json) {
  const auto* model = config.model->as<TextModel>();
  if (model == nullptr) refuse("--generate is for models of text, and this is a {}; leave it out", config.family->name);
  const DType precision = choose_precision(config.train, target);
  const DecodingPlan plan = plan_decoding(*model, target,
                                          {.capacity = model->context,
                                           .precision = precision,
                                           .source_capacity = model->translates() ? model->context : 0});
  const int64_t parameters = plan.bytes_of(StateKind::kParameter);
  const int64_t cache = plan.bytes_of(StateKind::kCache);
  const int64_t total = plan.memory_bytes() + plan.loading_bytes(target) + target.reserve_bytes();
  const std::vector<MemoryItem> items{{"parameters", parameters},
                                      {"cache", cache},
                                      {"activations", plan.memory_bytes() - parameters - cache},
                                      {"loading", plan.loading_bytes(target)},
                                      {"reserve", target.reserve_bytes()},
                                      {"total", total}};
  Record memory;
  Table table{{"Memory", "Size"}};
  for (const MemoryItem& item : items) {
    memory.add(item.name, item.bytes);
    table.push_back({item.name, format_bytes(item.bytes)});
  }
  if (json) {
    return Record{{"device", target.name()},
                  {"precision", to_string(precision)},
                  {"memory_bytes", memory.nested()},
                  {"free_memory_bytes", free_bytes},
                  {"fits", total <= free_bytes}}
        .json();
  }
  table.push_back({target.has_own_memory() ? "free on the card" : "free here", format_bytes(free_bytes)});
  return fmt::format("{}\none text of {}, on {}, in {}", format_table(table, 1), count_of(model->context, "token"),
                     target.description(), to_string(precision));
}

bool lacks_weights(const Path& pretrained) { return is_from_hub(pretrained) && !hub::has_weights(pretrained); }

/// A model's folder stands for a config that trains it on fake data.
Config config_to_plan(const Arguments& arguments) {
  const auto describe = [](const Path& pretrained) {
    return lacks_weights(pretrained) ? hub::read_config(pretrained).resolved : describe_pretrained(pretrained);
  };
  if (!is_from_hub(arguments.config)) return read_config(arguments, describe);
  std::vector<Setting> settings = settings_of(arguments);
  settings.insert(settings.begin(), text_setting("model.pretrained", arguments.config));
  return Config::parse(R"({"model": {}, "data": {"type": "fake"}, "train": {"steps": 1}, "output_dir": null})",
                       arguments.config, settings,
                       [&](const Path& pretrained, const auto& /*output_dir*/) { return describe(pretrained); });
}

/// The shapes do not depend on the tokenizer, so a model that has not been downloaded need not have its own.
std::optional<TokenizerFiles> tokenizer_to_plan_with(const Config& config) {
  const TokenizerChoice* choice = tokenizer_choice_of(config.data);
  const bool needs_models_own =
      choice != nullptr && !choice->bytes && !choice->path && !std::holds_alternative<TokenFilesConfig>(config.data);
  if (!needs_models_own || !config.pretrained || !lacks_weights(*config.pretrained) ||
      tokenizer_at(*config.pretrained)) {
    return find_tokenizer(config);
  }
  log::warn("{} has no tokenizer, so each byte counts as a token, and an epoch has too many steps",
            config.pretrained->string());
  return TokenizerFiles{};
}

}  // namespace

ExitStatus run_plan(const Arguments& arguments, const Cluster& cluster) {
  cluster.on_root([&] {
    const Config config = config_to_plan(arguments);
    const auto [target, ranks, free_bytes] = planned_machine(arguments, config, cluster);
    DataIndex index = index_data(config.data);
    const std::optional<Path> checkpoint = checkpoint_to_start_from(config.output_dir, {});
    index.tokenizer = checkpoint ? tokenizer_to_resume_with(config, *checkpoint) : tokenizer_to_plan_with(config);
    const int threads = share_of_cores(usable_cores(), {usable_cores()});
    const Task task = make_task(config, free_memory_bytes(), std::move(index), threads);
    if (arguments.plans_generating)
      return print_result(describe_generating(task.config, *target, free_bytes, arguments.json));
    const PlanOptions options{
        .ranks = ranks,
        .ranks_on_host = ranks,
        .loader_threads = loader_threads(task.data, *target, arguments.threads.value_or(std::max(1, threads / ranks))),
        .precision = choose_precision(config.train, *target)};
    const JobPlan plan = plan_within(task, *target, options, free_bytes);
    if (!checkpoint) check_first_weights(task.config, plan);
    print_result(arguments.json ? as_json(plan, task, *target, free_bytes)
                                : as_tables(plan, task, *target, free_bytes));
    if (!task.data.leak.empty()) log::warning_line(task.data.leak);
    if (const auto misfit = explain_misfit(plan, task, *target, free_bytes)) log::warning_line(*misfit);
  });
  return ExitStatus::kDone;
}

}  // namespace lockstep::cli
