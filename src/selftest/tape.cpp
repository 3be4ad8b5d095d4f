#include "lockstep/selftest/tape.h"

namespace lockstep::selftest {

std::vector<double> Tape::derivatives(const Real& result) const {
  std::vector<double> derivative(steps_.size());
  if (result.tape == this) derivative[result.index] = 1;
  for (std::size_t index = steps_.size(); index-- > 0;) {
    if (derivative[index] == 0) continue;  // What the result does not depend on may have NaN partials.
    const Step& step = steps_[index];
    for (const int side : {0, 1}) {
      if (step.operands[side] >= 0) derivative[step.operands[side]] += derivative[index] * step.partials[side];
    }
  }
  return derivative;
}

Real Tape::append(double value, const Step& step) {
  Real result(value);
  result.tape = this;
  result.index = static_cast<int>(steps_.size());
  steps_.push_back(step);
  return result;
}

}  // namespace lockstep::selftest
