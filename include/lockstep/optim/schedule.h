#pragma once

#include "lockstep/config/config.h"

namespace lockstep {

/// How long a run is, and its learning rate at each step.
class Schedule {
 public:
  Schedule() = default;
  Schedule(const Config& config, int64_t samples_per_epoch);

  int64_t total_steps() const { return total_steps_; }
  int64_t warmup_steps() const { return warmup_steps_; }
  /// Steps count from 1.
  double learning_rate(int64_t step) const;

 private:
  ScheduleConfig config_;
  double peak_ = 0;
  int64_t total_steps_ = 0;
  int64_t warmup_steps_ = 0;
};

}  // namespace lockstep
