#pragma once

#include "lockstep/diagnostics/loss_watch.h"
#include "lockstep/train/resume.h"
#include "lockstep/train/run_folder.h"

namespace lockstep {

/// Keeps from pruning the checkpoints that a user may want to go back to, and says so. Only rank 0 has a folder, and
/// without one it only warns.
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
