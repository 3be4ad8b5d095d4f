#pragma once

#include <cstdint>
#include <type_traits>

#include "lockstep/core/bfloat16.h"
#include "lockstep/core/tensor_type.h"

namespace lockstep {

/// A float with fewer bits of exponent than f32. A storage type only, like BFloat16.
template <class Bits, unsigned kExponentBits, unsigned kFractionBits>
struct SmallFloat {
  static constexpr std::uint32_t kSign = 1U << (kExponentBits + kFractionBits);
  static constexpr std::uint32_t kBias = (1U << (kExponentBits - 1)) - 1;
  static constexpr std::uint32_t kLostBits = 23 - kFractionBits;
  static constexpr std::uint32_t kRebias = (127 - kBias) << 23U;
  /// E4M3 has no infinity, and only the code with all bits set is a NaN.
  static constexpr std::uint32_t kFirstNotFinite = kExponentBits == 4 ? kSign - 1 : kSign - (1U << kFractionBits);
  /// The bits of the f32 whose last place is this type's smallest number.
  static constexpr std::uint32_t kSubnormalRounder = kRebias + ((kLostBits + 1) << 23U);

  /// Rounds to nearest, ties to even. Beyond its range f16 becomes infinite, and an fp8 takes its largest value.
  static KERNEL_FN SmallFloat of(float value) {
    const auto all = __builtin_bit_cast(std::uint32_t, value);
    const std::uint32_t magnitude = all & 0x7FFFFFFFU;
    const float aligned = __builtin_bit_cast(float, magnitude) + __builtin_bit_cast(float, kSubnormalRounder);
    const std::uint32_t subnormal = __builtin_bit_cast(std::uint32_t, aligned) - kSubnormalRounder;
    const std::uint32_t normal =
        (magnitude - kRebias + (1U << (kLostBits - 1)) - 1 + ((magnitude >> kLostBits) & 1U)) >> kLostBits;
    constexpr std::uint32_t kMost = sizeof(Bits) == 1 ? kFirstNotFinite - 1 : kFirstNotFinite;
    std::uint32_t code = magnitude < kRebias + (1U << 23U) ? subnormal : normal;
    code = code > kMost ? kMost : code;
    code = magnitude > 0x7F800000U ? kSign - 1 : code;
    return {static_cast<Bits>(code | (all >> 31U) * kSign)};
  }

  KERNEL_FN float widened() const {
    const std::uint32_t code = bits & (kSign - 1);
    const float subnormal =
        __builtin_bit_cast(float, kSubnormalRounder + code) - __builtin_bit_cast(float, kSubnormalRounder);
    std::uint32_t magnitude =
        code >> kFractionBits == 0 ? __builtin_bit_cast(std::uint32_t, subnormal) : (code << kLostBits) + kRebias;
    magnitude |= code >= kFirstNotFinite ? 0x7F800000U : 0;
    return __builtin_bit_cast(float, magnitude | (bits / kSign) << 31U);
  }

  Bits bits;
};

using Float16 = SmallFloat<std::uint16_t, 5, 10>;
using Float8E4M3 = SmallFloat<std::uint8_t, 4, 3>;
using Float8E5M2 = SmallFloat<std::uint8_t, 5, 2>;

template <class Bits, unsigned kExponentBits, unsigned kFractionBits>
KERNEL_FN float to_float(SmallFloat<Bits, kExponentBits, kFractionBits> value) {
  return value.widened();
}

/// Rounds to any of the floating types.
template <class T>
KERNEL_FN T from_float(float value) {
  if constexpr (sizeof(T) == sizeof(float)) {
    return value;
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return to_bfloat16(value);
  } else {
    return T::of(value);
  }
}

/// Returns body(T{}) with the C++ type of a floating or fp8 element.
template <class Body>
KERNEL_FN auto with_float_type(DType dtype, const Body& body) {
  if (dtype == DType::kBF16) return body(BFloat16{});
  if (dtype == DType::kF16) return body(Float16{});
  if (dtype == DType::kE4M3) return body(Float8E4M3{});
  if (dtype == DType::kE5M2) return body(Float8E5M2{});
  return body(float{});
}

/// The nearest value that a type holds.
KERNEL_FN float rounded_to(DType dtype, float value) {
  return with_float_type(dtype, [=](auto type) { return to_float(from_float<decltype(type)>(value)); });
}

}  // namespace lockstep
