#pragma once

#include <string>

#include "lockstep/core/stopwatch.h"
#include "lockstep/report/record.h"

namespace lockstep {

/// Shows a run's progress on standard error: a bar on a terminal, plain lines otherwise.
class Progress {
 public:
  /// `launched`: a launcher forwards our standard error, so it is the launcher's that may be a terminal.
  Progress(int64_t steps_done, int64_t total_steps, bool launched);

  /// Call it after every step. `epochs` counts the passes over the training data so far.
  void advance(int64_t step, double epochs);
  /// The newest figures: a line of their own, or on a terminal the text beside the bar.
  void report(const Record& figures);
  /// Logs the step and these fields, which two spaces set apart. A terminal gets as many lines as they need.
  void announce(const std::string& fields) const;

 private:
  std::string time_left() const;
  void draw();

  int64_t first_step_;
  int64_t total_steps_;
  int64_t step_;
  double epochs_ = 0;
  std::string terminal_;  // Its path. Empty for a file or a pipe.
  std::string figures_;
  Stopwatch since_start_;
  Stopwatch since_drawn_;
};

}  // namespace lockstep
