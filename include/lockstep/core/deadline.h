#pragma once

#include <algorithm>
#include <utility>

#include "lockstep/core/stopwatch.h"

namespace lockstep {

/// A timeout for waiting on other processes. Time during which the job was suspended does not count, since the others
/// were suspended too. Call has_passed() several times a second: a longer gap is treated as a suspension.
class Deadline {
 public:
  explicit Deadline(double seconds) : seconds_left_(seconds) {}

  bool has_passed() {
    seconds_left_ -= std::min(std::exchange(since_asked_, {}).seconds(), kLongestGapSeconds);
    return seconds_left_ < 0;
  }

 private:
  static constexpr double kLongestGapSeconds = 0.5;
  double seconds_left_;
  Stopwatch since_asked_;
};

}  // namespace lockstep
