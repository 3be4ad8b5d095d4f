#pragma once

#include "lockstep/replica/replica.h"

namespace lockstep {

/// Where the time of some steps goes, launch by launch.
class Profile {
 public:
  static constexpr int64_t kSteps = 3;
  /// How every trace begins.
  static constexpr std::string_view kTraceOpening = "{\"traceEvents\": [";

  explicit Profile(const Cluster& cluster) : cluster_(cluster) {}

  /// Collective. It trains as Replica::step() does, but a device waits after each program.
  void time_step(Replica& replica, double learning_rate);

  /// Collective. Logs rank 0's tables, and writes a trace of all ranks in the Trace Event Format, which Perfetto opens.
  void report(const Path& trace) const;

  /// This rank's last step: `profile` by op with the slowest first, and `layers` in their order.
  Record last_step() const;

 private:
  struct Step {
    double start;  // The same on all ranks, whatever their clocks say.
    std::vector<LaunchTime> times;
  };

  std::string trace_events() const;

  const Cluster& cluster_;
  std::vector<Step> steps_;
  double elapsed_ = 0;
};

}  // namespace lockstep
