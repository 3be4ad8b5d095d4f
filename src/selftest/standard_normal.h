#pragma once

#include <cmath>
#include <numbers>

#include "lockstep/core/random.h"

namespace lockstep::selftest {

/// Box and Muller's transform of a draw's first two words.
inline double standard_normal(const RandomBits& bits) {
  const double radius = std::sqrt(-2 * std::log(double{unit_interval(bits.word[0])}));
  return radius * std::cos(2 * std::numbers::pi * unit_interval(bits.word[1]));
}

}  // namespace lockstep::selftest
