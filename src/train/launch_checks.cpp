#include "train/launch_checks.h"

#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/saved/saved_model.h"
#include "train/folder_checks.h"

namespace lockstep {

void check_launch(const Machine& machine, const Task& task, const JobPlan& plan, const StartingPoint& start) {
  const Config& config = task.config;
  const Schedule& schedule = task.schedule;
  if (const int64_t phases = schedule.phase_of(schedule.total_steps()) + 1; phases < std::ssize(task.phases)) {
    log::warn("train.steps reaches only {} of the {} tasks; raise it to train on all", phases, task.phases.size());
  }
  warn_of_misleading_scores(task);
  if (start.checkpoint) {
    check_architecture(*start.checkpoint, plan.states);
    const std::string& before = start.checkpoint->manifest().platform;
    if (const std::string now = machine.backend.platform(); config.train.reproducible && before != now) {
      log::warn("the checkpoint was made on {}, and this is {}; the bits may differ from an unbroken run's", before,
                now);
    }
  }
  if (!config.output_dir) return;
  if (start.lock) reclaim_space(*config.output_dir);
  check_free_space(*config.output_dir, plan.checkpoint_bytes(), config.checkpoint,
                   /*resumes=*/start.steps_done > 0 && !start.branches);
  if (const int64_t bytes = plan.host_snapshot_bytes(config);
      bytes > (machine.free_host_bytes - task.data.memory_bytes) * machine.cluster.ranks_on_this_host()) {
    refuse("saving with checkpoint.async needs {} of the host's memory, which is not free; set it to false",
           format_bytes(bytes));
  }
}

}  // namespace lockstep
