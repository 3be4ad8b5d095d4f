#pragma once

#include "lockstep/core/portable.h"
#include "lockstep/core/tensor_type.h"

namespace lockstep::formulas {

/// The scale of ops::ToFp8. Dividing by a power of two is exact, so every backend rounds an element alike.
KERNEL_FN float fp8_scale(float peak, DType dtype) {
  // The largest values, 448 and 57,344, are both 1.75 times a power of two.
  constexpr int kFractionOfLargest = 0x600000;
  const int exponent_of_largest = dtype == DType::kE4M3 ? 8 : 15;
  const int bits = __builtin_bit_cast(int, peak);
  if (bits >= 0x7F800000) return peak;  // An infinity must reach the product.
  const int field = (bits >> 23) - exponent_of_largest + ((bits & 0x7FFFFF) > kFractionOfLargest ? 1 : 0);
  return __builtin_bit_cast(float, (field < 1 ? 1 : field) << 23);
}

}  // namespace lockstep::formulas
