#include <thread>

#include "cli/devices.h"
#include "cli/setup.h"
#include "lockstep/core/activity.h"
#include "lockstep/core/log.h"
#include "lockstep/train/run_folder.h"
#include "lockstep/train/training.h"
#include "lockstep/train/weights.h"

namespace lockstep::cli {
namespace {

/// The checkpoint's config, with the data of --config and then the command line's settings.
Config evaluation_config(const Arguments& arguments, const Checkpoint& checkpoint) {
  std::vector<Setting> settings = settings_of(arguments);
  if (!arguments.config.empty()) settings.insert(settings.begin(), section_setting(arguments.config, "data"));
  const std::string& saved = checkpoint.manifest().config;
  Config config =
      Config::parse(saved, arguments.config.empty() ? checkpoint.folder() : Path(arguments.config), settings);
  for (const ConfigChange& change : config_changes(Config::from_resolved(saved), config)) {
    if (change.key.starts_with("model.")) {
      refuse("{} is {} in {}, and evaluation cannot change the model", change.key, change.before,
             checkpoint.folder().string());
    }
  }
  return config;
}

/// Collective. Only rank 0 has the checkpoint.
void evaluate(const Arguments& arguments, const Cluster& cluster, const Checkpoint* checkpoint) {
  const Config config = share_config(cluster, [&] { return evaluation_config(arguments, *checkpoint); });
  const LocalMachine local(arguments, config, cluster);
  const Machine& machine = local.get();
  const Task task = load_task(machine, config);
  cluster.on_root([&] {
    if (!task.data.eval) refuse("`data` has no evaluation samples; pass --config or --set to name some");
  });
  const JobPlan plan = plan_to_fit(machine, task, Purpose::kEvaluation);
  cluster.on_root([&] { check_architecture(*checkpoint, plan); });

  const auto replica =
      allocate_replica(machine, task, plan, checkpoint ? checkpoint->manifest().engines : EngineChoices{});
  restore_weights(*replica, cluster, checkpoint);
  const activity::Phase phase("evaluating");
  const Record metrics = replica->evaluate().value();
  cluster.on_root([&] {
    print_result(evaluation_record(checkpoint->manifest().step, metrics).json());
    if (!metrics.is_finite()) {
      fail("the loss of {} is not finite; its training diverged", checkpoint->folder().string());
    }
  });
}

/// Waits for the first checkpoint after `step` that can be opened. Null once the run is complete and has none.
std::unique_ptr<Checkpoint> await_checkpoint(const Path& run_folder, int64_t step) {
  const activity::Phase phase("waiting for a checkpoint");
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(200))) {
    activity::pulse();
    // Read first: the last checkpoint is older than the summary.
    const bool complete = read_summary(run_folder).starts_with(R"({"status": "completed")");
    for (const Path& folder : checkpoints_of(run_folder)) {
      try {
        if (read_checkpoint_manifest(folder).step > step) return std::make_unique<Checkpoint>(folder);
      } catch (const Error&) {
        if (std::filesystem::exists(folder)) throw;  // Else the job has just pruned it.
      }
    }
    if (complete) return nullptr;
  }
}

}  // namespace

ExitStatus run_eval(const Arguments& arguments, const Cluster& cluster) {
  std::unique_ptr<Checkpoint> checkpoint;
  if (!arguments.watch) {
    cluster.on_root([&] { checkpoint = std::make_unique<Checkpoint>(find_model(arguments.model)); });
    evaluate(arguments, cluster, checkpoint.get());
    return ExitStatus::kDone;
  }
  cluster.on_root([&] {
    if (is_checkpoint(arguments.model)) refuse("--watch needs a run folder, and {} is one checkpoint", arguments.model);
    if (!newest_checkpoint(arguments.model)) log::info("waiting for a checkpoint in {}", arguments.model);
  });
  for (;;) {
    cluster.on_root(
        [&] { checkpoint = await_checkpoint(arguments.model, checkpoint ? checkpoint->manifest().step : 0); });
    if (!cluster.broadcast_flag(checkpoint != nullptr)) return ExitStatus::kDone;
    evaluate(arguments, cluster, checkpoint.get());
  }
}

}  // namespace lockstep::cli
