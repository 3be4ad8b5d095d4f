#include "cli/devices.h"
#include "cli/setup.h"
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

}  // namespace

void run_eval(const Arguments& arguments, const Cluster& cluster) {
  std::unique_ptr<Checkpoint> checkpoint;  // Only on rank 0.
  const Config config = share_config(cluster, [&] {
    checkpoint = std::make_unique<Checkpoint>(find_model(arguments.model));
    return evaluation_config(arguments, *checkpoint);
  });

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
  restore_weights(*replica, cluster, checkpoint.get());
  const Record metrics = replica->evaluate();
  cluster.on_root([&] {
    print_result(evaluation_record(checkpoint->manifest().step, metrics).json());
    if (!metrics.is_finite()) {
      fail("the loss of {} is not finite; its training diverged", checkpoint->folder().string());
    }
  });
}

}  // namespace lockstep::cli
