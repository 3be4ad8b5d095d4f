#pragma once

#include <cstdint>

#include "lockstep/core/portable.h"

namespace lockstep {

/// The upper half of an IEEE float. A storage type only: all arithmetic is done in float.
struct BFloat16 {
  std::uint16_t bits;
};

/// Rounds the bits of a float (or of a vector of floats) to nearest, ties to even, leaving the result in the low half.
template <class Bits>
KERNEL_FN Bits round_to_bfloat16_bits(Bits bits) {
  const Bits rounded = (bits + 0x7FFFU + ((bits >> 16U) & 1U)) >> 16U;
  const Bits quiet_nan = (bits >> 16U) | 0x40U;  // Rounding could carry a NaN over into infinity or zero.
  return (bits & 0x7FFFFFFFU) > 0x7F800000U ? quiet_nan : rounded;
}

KERNEL_FN BFloat16 to_bfloat16(float value) {
  return {static_cast<std::uint16_t>(round_to_bfloat16_bits(__builtin_bit_cast(std::uint32_t, value)))};
}

KERNEL_FN float to_float(BFloat16 value) { return __builtin_bit_cast(float, std::uint32_t{value.bits} << 16U); }

KERNEL_FN float to_float(float value) { return value; }

}  // namespace lockstep
