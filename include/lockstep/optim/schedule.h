#pragma once

#include "lockstep/config/config.h"

namespace lockstep {

/// How long a run is, and its learning rate at each step.
class Schedule {
 public:
  Schedule() = default;
  /// With the samples in an epoch of each phase. train.epochs are each phase's, and train.steps are shared out.
  Schedule(const Config& config, const std::vector<int64_t>& samples);

  int64_t total_steps() const { return phase_ends_.back(); }
  int64_t warmup_steps() const { return warmup_steps_; }
  /// Steps count from 1, and phases from 0. A step beyond the last is in the last phase.
  int64_t phase_of(int64_t step) const;
  bool ends_phase(int64_t step) const { return phase_ends_[phase_of(step)] == step; }

  /// Each phase follows the whole schedule.
  double learning_rate(int64_t step) const;

 private:
  ScheduleConfig config_;
  double peak_ = 0;
  std::vector<int64_t> phase_ends_{0};
  int64_t warmup_steps_ = 0;
};

}  // namespace lockstep
