#pragma once

#include "lockstep/replica/replica.h"

namespace lockstep {

/// Thrown when training diverges. All ranks see the same numbers, so all throw together. The weights are not saved.
class Divergence : public SharedError {
 public:
  Divergence(int64_t step, const std::string& evidence, DType precision);
};

/// Collective. Warns of a step that changed nothing. Throws Divergence if several in a row were not finite, or the
/// run's last one.
void check_divergence(Replica& replica, const StepOutcome& outcome, int64_t step, int64_t total_steps);

}  // namespace lockstep
