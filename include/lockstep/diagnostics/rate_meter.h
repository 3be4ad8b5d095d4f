#pragma once

#include "lockstep/replica/machine.h"
#include "lockstep/replica/replica.h"

namespace lockstep {

/// Measures the throughput between two log records, and the time spent waiting.
class RateMeter {
 public:
  RateMeter(const Machine& machine, const Task& task) : machine_(machine), task_(task) {}

  void add_step(double seconds) {
    ++steps_;
    seconds_ += seconds;
  }

  /// Collective. The rates since the last call.
  Record take(Replica& replica);

  /// Returns a warning, at most once in a launch, if a rank spends much of its time waiting for data.
  std::optional<std::string> take_warning() { return std::exchange(warning_, {}); }

 private:
  const Machine& machine_;
  const Task& task_;
  int64_t steps_ = 0;
  double seconds_ = 0;
  int starved_records_ = 0;
  double starved_seconds_ = 0;  // Time lost waiting for data, over consecutive records.
  bool has_warned_ = false;
  std::optional<std::string> warning_;
};

}  // namespace lockstep
