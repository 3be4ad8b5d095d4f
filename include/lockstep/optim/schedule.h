#pragma once

#include "lockstep/keys/keys.h"

namespace lockstep {

constexpr int64_t kMaxSteps = 1'000'000'000;

/// The section `schedule`.
struct ScheduleConfig {
  enum class Type : std::uint8_t { kConstant, kCosine, kLinear, kRsqrt, kStep, kWarmupStableDecay };
  Type type = Type::kConstant;
  std::optional<int64_t> warmup_steps;
  std::optional<double> warmup_epochs;
  double final_learning_rate = 0;
  std::vector<double> milestones;  ///< Fractions of the run.
  double factor = 1;
  double decay_fraction = 0;
};

ScheduleConfig read_schedule(Keys& in, double peak_learning_rate);

/// A run's length as its config states it, in steps or in epochs.
struct RunLength {
  std::optional<int64_t> steps;
  std::optional<double> epochs;
  int64_t batch_size = 0;
};

/// How long a run is, and its learning rate at each step.
class Schedule {
 public:
  Schedule() = default;
  /// `samples` has the size of an epoch of each phase. Each phase gets all of the epochs, or a share of the steps.
  Schedule(ScheduleConfig config, double peak_learning_rate, const RunLength& length,
           const std::vector<int64_t>& samples);

  int64_t total_steps() const { return phase_ends_.back(); }
  int64_t warmup_steps() const { return warmup_steps_; }
  /// Steps count from 1, and phases from 0. A step beyond the last is in the last phase.
  int64_t phase_of(int64_t step) const;
  int64_t step_in_phase(int64_t step) const {
    return phase_of(step) > 0 ? step - phase_ends_[phase_of(step) - 1] : step;
  }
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
