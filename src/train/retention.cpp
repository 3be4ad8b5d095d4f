#include "train/retention.h"

#include <ranges>

#include "lockstep/core/log.h"

namespace lockstep {

Retention::Retention(const Schedule& schedule, RunFolder* folder, const StartingPoint& start)
    : schedule_(schedule), folder_(folder) {
  if (folder_ == nullptr) return;
  std::optional<MetricsLog::Training> last;
  folder_->metrics().replay([&](const MetricsLog::Training& record) {
    if (!start.has_other_losses) watch(record.step, record.loss);
    last = record;
  });
  if (start.extends_completed_run) {
    exempt_from_pruning(start.checkpoint->folder(), "The run was complete at this step, and was then extended.");
    log::info("the completed run's last checkpoint stays: {}", start.checkpoint->folder().string());
  }
  if (const int64_t next = start.steps_done + 1; last && start.has_other_rates && next <= schedule.total_steps()) {
    log::info("the learning rate goes from {:.3g} at step {} to {:.3g} at step {}", last->learning_rate, last->step,
              schedule.learning_rate(next), next);
  }
}

std::optional<LossWatch::Spike> Retention::watch(int64_t step, double loss) {
  // The loss jumps at each new task of a continual run, so the watch restarts.
  if (const int64_t phase = schedule_.phase_of(step); std::exchange(phase_, phase) != phase) watch_ = {};
  return watch_.observe(step, loss);
}

void Retention::observe_loss(int64_t step, double loss) {
  const std::optional<LossWatch::Spike> spike = watch(step, loss);
  if (!spike) return;
  const std::string finding =
      fmt::format("the loss has left its range: it was at most {:.4g} until step {}, and is {:.4g} at step {}",
                  spike->highest_usual_loss, spike->last_usual_step, spike->loss, step);
  // A step's loss is that of the weights before its update, so that step's own checkpoint may or may not be sound.
  std::optional<Path> kept;
  const std::vector<Path> checkpoints = folder_ != nullptr ? checkpoints_of(folder_->path()) : std::vector<Path>{};
  for (const Path& checkpoint : checkpoints | std::views::reverse) {
    if (step_of(checkpoint) > spike->last_usual_step) continue;
    try {
      exempt_from_pruning(checkpoint, fmt::format("Soon after this step, {}.", finding));
      kept = checkpoint;
    } catch (const Error&) {
      if (is_present(checkpoint)) throw;  // If it is gone, a background save has just pruned it.
    }
    if (step_of(checkpoint) < spike->last_usual_step) break;
  }
  log::warning_line(kept ? fmt::format("{}. {} stays; if the loss does not come back, branch from it with --from and a "
                                       "lower optimizer.learning_rate",
                                       finding, kept->string())
                         : finding + "; if it does not come back, lower optimizer.learning_rate");
}

}  // namespace lockstep
