#pragma once

#include "lockstep/diagnostics/loss_watch.h"
#include "lockstep/train/resume.h"
#include "lockstep/train/run_folder.h"

namespace lockstep {

/// Protects from pruning the checkpoints that a user may want to return to, and logs that. `folder` is null except on
/// rank 0, and without it the class only warns.
class Retention {
 public:
  Retention(const Schedule& schedule, RunFolder* folder, const StartingPoint& start);

  void observe_loss(int64_t step, double loss);
  bool allows_pruning() const { return !watch_.is_in_doubt(); }

 private:
  std::optional<LossWatch::Spike> watch(int64_t step, double loss);

  const Schedule& schedule_;
  RunFolder* folder_;
  LossWatch watch_;
  int64_t phase_ = 0;
};

}  // namespace lockstep
