#pragma once

#include "lockstep/diagnostics/profile.h"
#include "lockstep/train/training.h"

namespace lockstep {

/// Takes a launch's steps, and dumps or profiles those that --dump and --profile ask for.
class StepInspector {
 public:
  StepInspector(const Cluster& cluster, const Config& config, const TrainingOptions& options, int64_t first_step,
                int64_t last_step);

  /// Refuses a dump that the launch cannot make.
  void check(const JobPlan& plan) const;

  /// Collective.
  void take_step(Replica& replica, int64_t step, double learning_rate);

 private:
  const Cluster& cluster_;
  const std::optional<Path> output_dir_;
  const int64_t first_step_;
  const int64_t last_step_;
  const int64_t dump_step_;  // 0: none.
  const std::optional<Path> trace_;
  Profile profile_;
};

}  // namespace lockstep
