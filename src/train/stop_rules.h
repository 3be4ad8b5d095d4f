#pragma once

#include <cstdint>

#include "lockstep/config/config.h"
#include "lockstep/core/stopwatch.h"
#include "lockstep/train/run_folder.h"

namespace lockstep {

/// What a rank would like to happen after this step. The ranks go by the greatest.
enum class StopRequest : std::uint8_t { kGoOn, kSave, kInterrupt, kStop };

/// One rank's reasons to end a launch early: a signal, the time limit, or a STOP file.
class StopRules {
 public:
  /// Only rank 0 looks at the clock and the folder.
  StopRules(const Config& config, const Stopwatch& since_launch, bool is_root)
      : config_(config), since_launch_(since_launch), is_root_(is_root) {}

  /// Call it before the first step, so that the time to prepare is not taken for a step's. It removes a STOP file from
  /// before the launch, which was meant for an earlier one.
  void begin(const RunFolder* folder);
  /// Call it after each step, and each micro-batch of an evaluation: it takes the next to be as long as the last ones.
  StopRequest request(double seconds_to_save);
  /// Once the run has stopped for it, so that the next launch goes on.
  void remove_stop_file() const;

 private:
  const Config& config_;
  const Stopwatch& since_launch_;
  bool is_root_;
  const RunFolder* folder_ = nullptr;
  Stopwatch since_call_;
  Stopwatch since_look_;
  double longest_seconds_ = 0;
};

}  // namespace lockstep
