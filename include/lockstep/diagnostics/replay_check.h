#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lockstep/replica/machine.h"

namespace lockstep {

/// A device has computed wrongly. All ranks throw it together, and the weights must not be saved.
class WrongArithmetic : public SharedError {
 public:
  explicit WrongArithmetic(const std::string& message) : SharedError(ExitStatus::kFailed, message) {}
};

/// Finds a device that computes wrongly without reporting a fault. The all-reduce spreads such an error to all replicas
/// alike, so comparing them cannot show it. But kernels repeat their bits, so two ranks that compute the same
/// micro-batch must get the same gradients.
class ReplayCheck {
 public:
  /// Collective. Refuses a stated train.verify_every where results do not repeat.
  ReplayCheck(const Machine& machine, const Task& task, const JobPlan& plan, int64_t steps_done);

  /// Collective. Call it before each step, with the seconds that the launch's steps have taken so far.
  void check_if_due(Replica& replica, int64_t step, double seconds_of_steps);

 private:
  /// Each rank's result for the micro-batch that it has chosen.
  std::vector<Replica::Replay> replay_on_all(Replica& replica, int64_t micro_batch) const;
  void check(Replica& replica, int64_t step) const;
  [[noreturn]] void accuse(const std::vector<int>& ranks, int64_t step) const;

  const Cluster& cluster_;
  const std::optional<int64_t> stated_interval_;
  const int64_t steps_before_launch_;
  bool has_alike_platforms_ = false;
  int64_t next_step_ = 0;    // 0: never.
  int64_t last_passed_ = 0;  // The step of this launch's last check.
};

}  // namespace lockstep
