#pragma once

#include <deque>
#include <limits>
#include <optional>

#include "lockstep/core/integer.h"

namespace lockstep {

/// Notices a loss that has left its range upwards and stays there. The range is that of the 50 losses in a row whose
/// highest was lowest, so that a slow climb does not carry it along.
class LossWatch {
 public:
  struct Spike {
    int64_t last_usual_step;
    double highest_usual_loss;
    double loss;
  };

  /// Tells of each spike once, and then learns the range anew.
  std::optional<Spike> observe(int64_t step, double loss);
  /// The last loss was too high, but may be one bad batch's.
  bool is_in_doubt() const { return highs_in_a_row_ > 0; }

 private:
  std::deque<double> recent_;
  double top_ = std::numeric_limits<double>::infinity();
  double limit_ = std::numeric_limits<double>::infinity();
  int64_t last_usual_step_ = 0;
  int highs_in_a_row_ = 0;
};

}  // namespace lockstep
