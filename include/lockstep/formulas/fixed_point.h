#pragma once

#include "lockstep/core/integer.h"
#include "lockstep/core/portable.h"

/// Numbers with 32 bits after the point, whose sums do not depend on their order.
namespace lockstep::formulas {

/// Whether a term is small enough to be summed in fixed point. False for a NaN.
KERNEL_FN bool fits_fixed_point(float value, float limit) { return value > -limit && value < limit; }

/// Rounds to nearest, with ties away from zero. All other arithmetic here is exact.
KERNEL_FN int64_t to_fixed_point(float value) {
  const double scaled = static_cast<double>(value) * 0x1p32;
  const auto whole = static_cast<int64_t>(scaled);
  const double rest = scaled - static_cast<double>(whole);
  return whole + (rest >= 0.5 ? 1 : 0) - (rest <= -0.5 ? 1 : 0);
}

KERNEL_FN float from_fixed_point(int64_t value) { return static_cast<float>(value) * 0x1p-32F; }

}  // namespace lockstep::formulas
