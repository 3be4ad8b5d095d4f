#pragma once

#include "lockstep/replica/replica.h"

namespace lockstep {

/// A profile of a few steps, by kernel launch.
class Profile {
 public:
  static constexpr int64_t kSteps = 3;
  /// How every trace begins.
  static constexpr std::string_view kTraceOpening = "{\"traceEvents\": [";

  explicit Profile(const Cluster& cluster) : cluster_(cluster) {}

  /// Collective. Trains as Replica::step() does, but waits for the device after each program.
  void time_step(Replica& replica, double learning_rate);

  /// Collective. Logs rank 0's tables, and writes a trace of all ranks in the Trace Event Format, which Perfetto opens.
  void report(const Path& trace) const;

  /// This rank's last step: `profile` by op with the slowest first, and `layers` in their order.
  Record last_step() const;

 private:
  struct Step {
    double start;  // Equal on all ranks, even if their clocks differ.
    std::vector<LaunchTime> times;
  };

  std::string trace_events() const;

  const Cluster& cluster_;
  std::vector<Step> steps_;
  double elapsed_ = 0;
};

}  // namespace lockstep
