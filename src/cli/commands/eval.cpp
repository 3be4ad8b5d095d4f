#include "cli/checkpoint_feed.h"
#include "cli/commands/declare.h"
#include "cli/devices.h"
#include "cli/evaluation_config.h"
#include "cli/launch.h"
#include "cli/setup.h"
#include "lockstep/core/activity.h"
#include "lockstep/core/log.h"
#include "lockstep/replica/damage_report.h"
#include "lockstep/replica/evaluation.h"
#include "lockstep/replica/weights.h"
#include "lockstep/saved/tokenizers.h"

namespace lockstep::cli {
namespace {

struct EvalArguments {
  std::string model;
  std::vector<std::string> paths;
  std::string config;
  std::vector<std::string> choices;
  ComputeOptions compute;
  LaunchOptions launch;
  bool watch = false;
  bool bleu = false;
};

void refuse_unclear_labels(const Config& config, const Data& data) {
  const auto* model = config.model->as<ImageClassifier>();
  if (data.images.is_multi_label && !model->multi_label)
    refuse("some images have several labels or none, and the model predicts exactly one; give each image one label");
  if (!data.images.classes_are_folders) return;
  if (!model->class_names.empty() || data.classes == model->classes) return;
  refuse(
      "the model's {} classes have no names, so the labels of {} folders cannot be told; make a folder for each, even "
      "an empty one",
      model->classes.value(), data.classes);
}

/// Refuses a held-out set that differs from the run's, unless the user has named other data.
void refuse_another_split(const SavedModel& model, const Task& task) {
  const Manifest& manifest = model.checkpoint()->manifest();
  for (const ConfigChange& change : config_changes(model.config(), task.config)) {
    if (change.key.starts_with("data.train") || change.key.starts_with("data.eval") || change.key == "data.type")
      return;
  }
  if (manifest.split != task.data.split) {
    refuse(
        "data.train is split differently than in training, as data.eval_fraction {}, so the run has trained on some of "
        "what would be scored; name other data, as in `lockstep eval MODEL PATH`",
        describe_split_change(manifest.split, task.data.split));
  }
  if (manifest.data_checksum.value_or(task.data.digest.crc32) != task.data.digest.crc32)
    log::warn(
        "the files under `data` are not those of training, so the run may have trained on some of what is scored");
}

/// Collective. Only rank 0 has the model.
void evaluate(const EvalArguments& arguments, const Cluster& cluster, const SavedModel* model) {
  const Config config = share_config(cluster, [&] {
    EvaluationRequest request{arguments.paths, arguments.config, arguments.choices, arguments.compute.settings()};
    if (arguments.bleu) request.settings.push_back({"train.bleu", true});
    return evaluation_config(request, *model);
  });
  const LocalMachine local(arguments.compute, config, cluster, {.on_all_cards = true});
  const Machine& machine = local.get();
  const Task task = load_task(
      machine, config,
      [&](const Config& /*the same*/) -> std::optional<TokenizerFiles> {
        if (config.data->tokenizer() == nullptr) return {};
        const std::optional<TokenizerFiles> own = tokenizer_of(*model);
        return own ? own : find_tokenizer(config);
      },
      Purpose::kEvaluation);
  cluster.on_root([&] {
    if (task.data.eval_sets.empty())
      refuse("`data` has no evaluation samples; name some, as in `lockstep eval MODEL PATH`");
    refuse_unclear_labels(config, task.data);
    if (model->checkpoint() != nullptr && !task.data.skips_training) refuse_another_split(*model, task);
  });
  const JobPlan plan = plan_to_fit(machine, task, {Purpose::kEvaluation});
  cluster.on_root([&] { model->check(plan.states, SavedModel::Head::kMustFit); });

  const Manifest manifest =
      model != nullptr && model->checkpoint() != nullptr ? model->checkpoint()->manifest() : Manifest{};
  const auto replica = allocate_replica(machine, task, plan, manifest.engines);
  load_weights(*replica, cluster, model, {}, config.train.seed);
  load_references(*replica, cluster, model != nullptr ? model->checkpoint() : nullptr);
  const activity::Phase phase("evaluating");
  DamageReport damage(cluster, task.data);
  // A model that is not from a checkpoint has no step, and counts as having seen all phases.
  const int64_t step = cluster.max(manifest.step);
  const int64_t last_phase = task.schedule.phase_of(step > 0 ? step : task.schedule.total_steps());
  History history = history_for(config, manifest);
  const Evaluation evaluation = evaluate_model(machine, task, *replica, last_phase, history).value();
  const std::vector<Record>& metrics = evaluation.metrics;
  damage.share(replica->take_damaged());
  damage.note_evaluation(metrics);
  damage.refuse_too_much();
  warn_of_unpredicted_classes(task, evaluation.tallies);
  cluster.on_root([&] {
    for (std::size_t set = 0; set < metrics.size(); ++set)
      print_result(evaluation_record(manifest.step, task.data.eval_sets[set], metrics[set]).json());
    if (!std::ranges::all_of(metrics, has_finite_loss))
      fail("the loss of {} is not finite; its training diverged", model->folder().string());
  });
}

class EvalCommand final : public Command {
 public:
  explicit EvalCommand(CLI::App& command) {
    add_options(command, arguments_.compute);
    add_model(command, arguments_.model);
    command.add_flag("--watch", arguments_.watch,
                     "Evaluate each new checkpoint of a run, until the run is complete or fails");
    command.add_flag("--bleu", arguments_.bleu, "Also translate the evaluation pairs, and report BLEU");
    command.add_option("--config", arguments_.config, "Evaluate on this config's data")
        ->excludes(command.add_option("PATH", arguments_.paths, "Evaluate on all of these files or folders"));
    command.add_option("--choices", arguments_.choices, "Answer the multiple-choice questions in this file of records")
        ->type_name("FILE")
        ->allow_extra_args(false)
        ->excludes("PATH")
        ->excludes("--config");
    add_options(command, arguments_.launch);
  }

  ExitStatus run(const Invocation& invocation) const override {
    const Cluster& cluster = invocation.cluster;
    if (const auto status = launch_if_needed(invocation, arguments_.launch, arguments_.compute)) return *status;
    std::unique_ptr<SavedModel> model;
    if (!arguments_.watch) {
      cluster.on_root(
          [&] { model = std::make_unique<SavedModel>(arguments_.model, stated_base(arguments_.compute.settings())); });
      evaluate(arguments_, cluster, model.get());
      return ExitStatus::kDone;
    }
    std::optional<CheckpointFeed> feed;
    cluster.on_root([&] { feed.emplace(arguments_.model); });
    for (;;) {
      cluster.on_root([&] { model = feed->next(); });
      if (!cluster.broadcast_flag(model != nullptr)) return ExitStatus::kDone;
      evaluate(arguments_, cluster, model.get());
    }
  }

 private:
  EvalArguments arguments_;
};

}  // namespace

CommandType eval_command() {
  return {.name = "eval",
          .description = "Evaluate a saved model",
          .declare = CommandType::make<EvalCommand>,
          .computes = true};
}

}  // namespace lockstep::cli
