#include "train/intervals.h"

#include <algorithm>
#include <cmath>

namespace lockstep {

bool record_is_due(const Task& task, int64_t step) {
  const int64_t steps = task.schedule.total_steps();
  const int64_t usual = steps >= 100 ? 10 : std::max<int64_t>(1, steps / 20);
  return step == steps || is_due(step, task.config.train.log_every.value_or(usual));
}

bool evaluation_is_due(const Task& task, int64_t step) {
  constexpr int64_t kEvaluationsOfAShortRun = 5;
  const Schedule& schedule = task.schedule;
  const TrainConfig& train = task.config.train;
  if (task.data.eval_sets.empty()) return false;
  if (step >= schedule.total_steps() || schedule.ends_phase(step)) return true;
  if (train.eval_every_epochs) {
    const double samples =
        *train.eval_every_epochs * static_cast<double>(task.train_data(schedule.phase_of(step)).size());
    const auto intervals_after = [&](int64_t steps) {
      return std::floor(static_cast<double>(steps * train.batch_size) / samples + 1e-9);
    };
    const int64_t in_phase = schedule.step_in_phase(step);
    return intervals_after(in_phase) > intervals_after(in_phase - 1);
  }
  // The best of one evaluation would be no choice at all.
  const bool is_short = task.config.checkpoint.best && train.eval_every >= schedule.total_steps();
  return is_due(step, is_short ? ceil_div(schedule.total_steps(), kEvaluationsOfAShortRun) : train.eval_every);
}

}  // namespace lockstep
