#pragma once

#include <deque>
#include <limits>
#include <optional>

#include "lockstep/core/integer.h"

namespace lockstep {

/// Detects a loss spike: the loss rises above its usual range and stays there. The usual range is that of the 50
/// consecutive losses with the lowest maximum, so that a slow climb does not raise it.
class LossWatch {
 public:
  struct Spike {
    int64_t last_usual_step;
    double highest_usual_loss;
    double loss;
  };

  /// Reports each spike once, and then learns the usual range again.
  std::optional<Spike> observe(int64_t step, double loss);
  /// Whether the last loss was too high, but may still be due to one bad batch.
  bool is_in_doubt() const { return highs_in_a_row_ > 0; }

 private:
  std::deque<double> recent_;
  double top_ = std::numeric_limits<double>::infinity();
  double limit_ = std::numeric_limits<double>::infinity();
  int64_t last_usual_step_ = 0;
  int highs_in_a_row_ = 0;
};

}  // namespace lockstep
