#pragma once

#include <cstdint>

#include "lockstep/config/config.h"
#include "lockstep/core/stopwatch.h"
#include "lockstep/train/run_folder.h"

namespace lockstep {

/// What a rank requests after this step. All ranks follow the greatest request.
enum class StopRequest : std::uint8_t { kGoOn, kSave, kInterrupt, kStop };

/// One rank's reasons to end a launch early: a signal, the time limit, or a STOP file.
class StopRules {
 public:
  /// Only rank 0 looks at the clock and the folder.
  StopRules(const Config& config, const Stopwatch& since_launch, bool is_root)
      : config_(config), since_launch_(since_launch), is_root_(is_root) {}

  /// Call before the first step, so that setup time is not counted as a step's. Removes a STOP file that predates the
  /// launch, since it was meant for an earlier one.
  void begin(const RunFolder* folder);
  /// Call after each step and each evaluation micro-batch. Assumes that the next takes as long as the recent ones.
  StopRequest request(double seconds_to_save);
  /// Call once the run has stopped for a STOP file, so that the next launch continues.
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
