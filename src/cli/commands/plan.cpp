#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/commands/declare.h"
#include "cli/devices.h"
#include "cli/setup.h"
#include "lockstep/cluster/resources.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/optim/groups.h"
#include "lockstep/plan/estimate.h"
#include "lockstep/plan/memory_fitting.h"
#include "lockstep/plan/step_work.h"
#include "lockstep/replica/first_weights.h"
#include "lockstep/report/table.h"
#include "lockstep/saved/run_files.h"
#include "lockstep/saved/saved_model.h"
#include "lockstep/saved/tokenizers.h"
#include "lockstep/tasks/padding.h"

namespace lockstep::cli {
namespace {

constexpr int kUsualCardsOnAHost = 8;

struct PlanArguments {
  std::string config;
  ComputeOptions compute;
  std::optional<int> ranks;
  std::optional<std::string> gpu;
  std::optional<std::string> calibration;
  bool plans_generating = false;
  bool json = false;
};

std::string memory_table(const char* title, const std::vector<MemoryItem>& items, const Target& target,
                         int64_t free_bytes) {
  Table memory{{title, "Size"}};
  for (const MemoryItem& item : items) memory.push_back({item.name, format_bytes(item.bytes)});
  memory.push_back({"total", format_bytes(total_bytes(items))});
  memory.push_back({target.has_own_memory() ? "free on the card" : "free here", format_bytes(free_bytes)});
  return format_table(memory, 1);
}

/// The cells "Group", "Rule", "Rate" and "Decay", which are empty for a frozen parameter.
std::vector<std::string> rule_cells(const ParameterRules& rules, const State& parameter) {
  if (!parameter.trainable) return std::vector<std::string>(4);
  const ParameterRule& rule = rules.at(parameter.name);
  return {rule.group ? std::to_string(*rule.group) : "-", rule.name, fmt::format("{:.3g}", rule.learning_rate),
          fmt::format("{:.3g}", rule.weight_decay)};
}

Record rule_record(const ParameterRules& rules, const State& parameter) {
  const Record::Json null{"null"};
  if (!parameter.trainable) return {{"group", null}, {"rule", null}, {"learning_rate", null}, {"weight_decay", null}};
  const ParameterRule& rule = rules.at(parameter.name);
  return {{"group", rule.group ? Record::Field(*rule.group) : null},
          {"rule", rule.name},
          {"learning_rate", rule.learning_rate},
          {"weight_decay", rule.weight_decay}};
}

std::string describe_estimate(std::optional<double> step_seconds, const Task& task, bool is_calibrated) {
  if (!step_seconds) return "";
  return fmt::format(
      "\nestimate{}: {:.1f} ms a step and {} for the run, without evaluation or any wait for data and other ranks",
      is_calibrated ? ", calibrated" : " from the card's data sheet", 1e3 * *step_seconds,
      format_duration(*step_seconds * static_cast<double>(task.schedule.total_steps())));
}

std::string as_tables(const JobPlan& plan, const Task& task, const Target& target, int64_t free_bytes) {
  Table layers{{"Layer", "Op", "Output"}};
  for (const LayerOutput& layer : plan.layers) layers.push_back({layer.path, layer.op, to_string(layer.type)});

  const ParameterRules rules = assign_rules(task.config.optimizer, plan.states);
  Table parameters{{"Parameter", "Shape", "Count", "Size", "Group", "Rule", "Rate", "Decay"}};
  int64_t bytes = 0;
  for (const State& state : plan.states) {
    if (state.kind != StateKind::kParameter) continue;
    const int64_t own_bytes = (state.is_nf4() ? state.type : state.logical_type()).bytes();
    parameters.push_back({state.name + (state.trainable ? "" : " (frozen)"), to_string(state.logical_shape),
                          format_count(state.logical_shape.elements()), format_bytes(own_bytes)});
    std::ranges::move(rule_cells(rules, state), std::back_inserter(parameters.back()));
    bytes += own_bytes;
  }
  parameters.push_back({"total", "", format_count(plan.parameter_count()), format_bytes(bytes), "", "", "", ""});

  const std::string& marked = task.data.text.example;
  const std::string example = marked.empty() ? "" : "An example, with its trained tokens in [[ ]]:\n" + marked + "\n\n";
  return fmt::format("{}\n{}\n{}\n{}{} of {} in micro-batches of {}, on {} of {}, in {}{}{}", format_table(layers, 2),
                     format_table(parameters, 2), memory_table("Memory for each rank", plan.memory, target, free_bytes),
                     example, count_of(task.schedule.total_steps(), "step"),
                     count_of(task.config.train.batch_size, "sample"), plan.options.micro_batch_size,
                     count_of(plan.options.ranks, "rank"), target.description(), describe_precision(plan, task.config),
                     plan.options.recompute ? ", recomputing activations" : "",
                     plan.options.sharding.is_on() ? "; " + describe_sharding(plan.options) : "");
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
  return {{"launches", work.launches},
          {"flops", work.flops},
          {"bytes", all_bytes},
          {"product_bytes", work.product_bytes},
          {"bytes_by_op", by_op.nested()},
          {"estimated_seconds_by_op", estimates_by_op(work).nested()},
          {"exchanges", Record::list(exchanges)}};
}

Record::Json example_record(const TextFacts& text) {
  if (text.example.empty()) return {"null"};
  return Record{{"text", text.example},
                {"tokens", Record::Json{Json(text.example_tokens).dump()}},
                {"trained", Record::Json{Json(text.example_mask).dump()}}}
      .nested();
}

std::string as_json(const JobPlan& plan, const Task& task, const Target& target, int64_t free_bytes, const Work& work,
                    std::optional<double> step_seconds) {
  const auto list = [](const Shape& shape) { return Record::Json{to_string(shape)}; };
  std::vector<Record> layers;
  layers.reserve(plan.layers.size());
  for (const LayerOutput& layer : plan.layers) {
    layers.push_back({{"name", layer.path}, {"op", layer.op}, {"shape", list(layer.type.shape)}});
  }
  const ParameterRules rules = assign_rules(task.config.optimizer, plan.states);
  std::vector<Record> tensors;
  for (const State& state : plan.states) {
    if (state.kind != StateKind::kParameter) continue;
    tensors.push_back({{"name", state.name},
                       {"shape", list(state.logical_shape)},
                       {"count", state.logical_shape.elements()},
                       {"trainable", state.trainable}});
    tensors.back().add(rule_record(rules, state));
  }

  const auto estimate_for = [&](int64_t steps) {
    return step_seconds ? Record::Field(*step_seconds * static_cast<double>(steps)) : Record::Json{"null"};
  };
  return Record{{"parameters", plan.parameter_count()},
                {"trainable_parameters", plan.parameter_count(/*trainable_only=*/true)},
                {"steps", task.schedule.total_steps()},
                {"batch_size", task.config.train.batch_size},
                {"micro_batch_size", plan.options.micro_batch_size},
                {"recompute", plan.options.recompute},
                {"loss_chunk", plan.options.loss_chunk},
                {"ranks", plan.options.ranks},
                {"shard_optimizer", plan.options.sharding.is_on()},
                {"shard_weights", plan.options.sharding.level == Sharding::Level::kWeights},
                {"shard_ranks", plan.options.sharding.ranks},
                {"gathered_bytes", work.gathered_bytes},
                {"scattered_bytes", work.scattered_bytes},
                {"cross_replica_bytes", work.cross_replica_bytes},
                {"device", target.name()},
                {"precision", to_string(plan.options.precision)},
                {"fusions", plan.options.fusions},
                {"estimated_step_seconds", estimate_for(1)},
                {"estimated_run_seconds", estimate_for(task.schedule.total_steps())},
                {"memory_bytes", memory_record(plan.memory).nested()},
                {"free_memory_bytes", free_bytes},
                {"fits", plan.total_memory_bytes() <= free_bytes},
                {"padding", task.data.layout.pads_tightly
                                ? Record::Field(padding_share(task, plan.options.micro_batch_size, plan.options.ranks))
                                : Record::Json{"null"}},
                {"example", example_record(task.data.text)},
                {"work", work_record(work).nested()},
                {"tensors", Record::list(tensors)},
                {"layers", Record::list(layers)}}
      .json();
}

std::string describe_generating(const Config& config, const Target& target, int64_t free_bytes, bool json) {
  const auto* model = config.model->as<TextModel>();
  if (model == nullptr || model->as<TextEncoder>() != nullptr)
    refuse("--generate is for models of text that write it, and this is a {}; leave it out", config.family->name);
  const DType precision = choose_precision(config, target, Purpose::kEvaluation);
  const DecodingPlan plan = plan_decoding(*model, target,
                                          {.capacity = model->context,
                                           .precision = precision,
                                           .source_capacity = model->translates() ? model->context : 0});
  const std::vector<MemoryItem> items = plan.itemize_memory(target);
  if (json) {
    return Record{{"device", target.name()},
                  {"precision", to_string(precision)},
                  {"memory_bytes", memory_record(items).nested()},
                  {"free_memory_bytes", free_bytes},
                  {"fits", total_bytes(items) <= free_bytes}}
        .json();
  }
  return fmt::format("{}\none text of {}, on {}, in {}", memory_table("Memory", items, target, free_bytes),
                     count_of(model->context, "token"), target.description(), to_string(precision));
}

bool lacks_weights(const Path& pretrained) { return is_from_hub(pretrained) && !hub::has_weights(pretrained); }

/// A model's folder stands for a config that trains it on fake data.
Config config_to_plan(const PlanArguments& arguments, const ResumeOptions& resume) {
  const auto describe = [](const Path& pretrained) {
    return lacks_weights(pretrained) ? hub::read_config(pretrained) : describe_pretrained(pretrained);
  };
  std::vector<Setting> settings = arguments.compute.settings();
  if (!is_from_hub(arguments.config)) return read_config(arguments.config, settings, resume, describe);
  settings.insert(settings.begin(), {"model.pretrained", arguments.config});
  return Config::parse(R"({"model": {}, "data": {"type": "fake"}, "train": {"steps": 1}, "output_dir": null})",
                       arguments.config, settings,
                       [&](const Path& pretrained, const auto& /*output_dir*/) { return describe(pretrained); });
}

/// Whether the config names another pretrained model than the run in its folder began with.
bool has_another_start(const Config& config, const Path& checkpoint) {
  const std::optional<Path> before = Config::from_text(read_checkpoint_manifest(checkpoint).config).pretrained;
  std::error_code gone;
  return before && config.pretrained && is_present(*config.pretrained) &&
         !std::filesystem::equivalent(*before, *config.pretrained, gone);
}

/// The shapes do not depend on the tokenizer, so a model that has not been downloaded need not have its own.
std::optional<TokenizerFiles> tokenizer_to_plan_with(const Config& config) {
  const TokenizerChoice* choice = config.data->tokenizer();
  const bool needs_models_own = choice != nullptr && !choice->is_stated() && choice->is_needed;
  if (!needs_models_own || !config.pretrained || !lacks_weights(*config.pretrained) ||
      tokenizer_at(*config.pretrained)) {
    return find_tokenizer(config);
  }
  log::warn("{} has no tokenizer, so each byte counts as a token, and an epoch has too many steps",
            config.pretrained->string());
  return TokenizerFiles{};
}

class PlanCommand final : public Command {
 public:
  explicit PlanCommand(CLI::App& command) {
    add_options(command, arguments_.compute);
    add_config(command, arguments_.config);
    add_ranks(command, arguments_.ranks, "Plan for this many ranks on this machine");
    add_text(command, "--gpu", arguments_.gpu,
             "Plan for a card that need not be here: a name such as h100 or 4090, or a size such as 24GB")
        ->type_name("CARD")
        ->excludes("--device");
    add_text(command, "--calibration", arguments_.calibration,
             "Correct the estimated time by what gpu-check has measured on such a card")
        ->type_name("FILE");
    command
        .add_flag("--generate", arguments_.plans_generating,
                  "Show the memory for generating one text of model.context tokens, and not for training")
        ->excludes("--ranks");
    command.add_flag("--json", arguments_.json, "Print JSON in place of tables");
  }

  ExitStatus run(const Invocation& invocation) const override {
    const Cluster& cluster = invocation.cluster;
    cluster.on_root([&] {
      Config config = config_to_plan(arguments_, {});
      std::optional<Path> checkpoint = checkpoint_to_start_from(config.output_dir, {});
      if (checkpoint && has_another_start(config, *checkpoint)) {
        config = config_to_plan(arguments_, {.policy = ResumePolicy::kNever});
        checkpoint.reset();
      }
      const auto [target, ranks, free_bytes] =
          planned_machine(arguments_.compute, arguments_.gpu, arguments_.ranks, config, cluster);
      DataIndex index = config.data->index();
      index.tokenizer = checkpoint ? tokenizer_to_resume_with(config, *checkpoint) : tokenizer_to_plan_with(config);
      const int threads = share_of_cores(usable_cores(), {usable_cores()});
      const Task task = make_task(config, std::move(index), {free_memory_bytes(), threads});
      if (arguments_.plans_generating)
        return print_result(describe_generating(task.config, *target, free_bytes, arguments_.json));
      const PlanOptions options{
          .ranks = ranks,
          .ranks_on_host = target->has_own_memory() ? std::min(ranks, kUsualCardsOnAHost) : ranks,
          .loader_threads =
              loader_threads(task.data, *target, arguments_.compute.threads.value_or(std::max(1, threads / ranks))),
          .precision = choose_precision(config, *target, Purpose::kTraining)};
      const JobPlan plan = plan_within(task, *target, options, free_bytes);
      if (!checkpoint) check_first_weights(task.config, plan);
      const Work work = work_of_step(plan, *target, task.config.train.batch_size);
      const std::optional<double> step_seconds = estimate_seconds(
          work, arguments_.calibration ? read_calibration(*arguments_.calibration, *target) : Calibration{});
      print_result(arguments_.json ? as_json(plan, task, *target, free_bytes, work, step_seconds)
                                   : as_tables(plan, task, *target, free_bytes) +
                                         describe_estimate(step_seconds, task, arguments_.calibration.has_value()));
      log_mix(task);
      warn_of_misleading_scores(task);
      warn_of_unmet_sharding(task.config.train, plan.options);
      log_padding(task, plan.options.micro_batch_size, ranks);
      if (const auto misfit = explain_misfit(plan, task, *target, free_bytes)) log::warning_line(*misfit);
    });
    return ExitStatus::kDone;
  }

 private:
  PlanArguments arguments_;
};

}  // namespace

CommandType plan_command() {
  return {.name = "plan",
          .description = "Show the parameters and the memory, allocating nothing",
          .declare = CommandType::make<PlanCommand>};
}

}  // namespace lockstep::cli
