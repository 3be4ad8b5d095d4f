#pragma once

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <array>
#include <cstdint>

#include "backend/cpu/simd_kernels.h"
#include "lockstep/core/bfloat16.h"

// Everything here lies in a namespace named after the instruction set. Were two builds of a function to share a name,
// the linker would keep one at random. A test checks the object files for such names.
#if defined(LOCKSTEP_ISA_AVX512)
#define LOCKSTEP_ISA avx512
#elif defined(LOCKSTEP_ISA_AVX2)
#define LOCKSTEP_ISA avx2
#else
#define LOCKSTEP_ISA baseline
#endif

namespace lockstep::cpu {
inline namespace LOCKSTEP_ISA {

#if defined(LOCKSTEP_ISA_AVX512)
constexpr Isa kIsa = Isa::kAvx512;
constexpr int64_t kLanes = 16;
#elif defined(LOCKSTEP_ISA_AVX2)
constexpr Isa kIsa = Isa::kAvx2;
constexpr int64_t kLanes = 8;
#else
constexpr Isa kIsa = Isa::kBaseline;
constexpr int64_t kLanes = 4;
#endif

// The reduced alignments make these types valid views of any array of their elements.
using Vec [[gnu::vector_size(4 * kLanes)]] = float;
using Bits [[gnu::vector_size(4 * kLanes)]] = std::uint32_t;
using Ints [[gnu::vector_size(4 * kLanes)]] = std::int32_t;
using VecInMemory [[gnu::vector_size(4 * kLanes), gnu::aligned(4)]] = float;
using Halves [[gnu::vector_size(2 * kLanes), gnu::aligned(2), gnu::may_alias]] = std::uint16_t;
using Bytes [[gnu::vector_size(kLanes), gnu::aligned(1)]] = std::uint8_t;

template <class T>
KERNEL_FN T min(T a, T b) {
  return a < b ? a : b;
}

template <class T>
KERNEL_FN T max(T a, T b) {
  return a > b ? a : b;
}

KERNEL_FN Vec broadcast(float value) { return value - Vec{}; }

/// 0, 1, 2, ...
KERNEL_FN Vec lane_numbers() {
  Vec numbers{};
  for (int lane = 0; lane < kLanes; ++lane) numbers[lane] = static_cast<float>(lane);
  return numbers;
}

/// Combines the lanes pairwise.
template <class Combine>
KERNEL_FN float reduce_lanes(Vec v, Combine combine) {
  for (int width = kLanes / 2; width > 0; width /= 2) {
    const auto lanes = __builtin_bit_cast(std::array<float, kLanes>, v);
    std::array<float, kLanes> partners{};
    for (int lane = 0; lane < kLanes; ++lane) partners[lane] = lanes[lane ^ width];
    v = combine(v, __builtin_bit_cast(Vec, partners));
  }
  return v[0];
}

KERNEL_FN float sum_lanes(Vec v) {
  return reduce_lanes(v, [](Vec a, Vec b) { return a + b; });
}

KERNEL_FN float max_lanes(Vec v) {
  return reduce_lanes(v, [](Vec a, Vec b) { return max(a, b); });
}

// GCC 12 takes several instructions for some of the generic conversions.
KERNEL_FN Bits widen(Halves halves) {
#if defined(LOCKSTEP_ISA_AVX512)
  return __builtin_bit_cast(Bits, _mm512_maskz_cvtepu16_epi32(0xFFFF, __builtin_bit_cast(__m256i, halves)));
#elif defined(LOCKSTEP_ISA_AVX2)
  return __builtin_bit_cast(Bits, _mm256_cvtepu16_epi32(__builtin_bit_cast(__m128i, halves)));
#else
  return __builtin_convertvector(halves, Bits);
#endif
}

KERNEL_FN Ints widen(Bytes bytes) {
#if defined(LOCKSTEP_ISA_AVX512)
  return __builtin_bit_cast(Ints, _mm512_maskz_cvtepu8_epi32(0xFFFF, __builtin_bit_cast(__m128i, bytes)));
#elif defined(LOCKSTEP_ISA_AVX2)
  return __builtin_bit_cast(Ints, _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(__builtin_bit_cast(int64_t, bytes))));
#else
  return __builtin_convertvector(bytes, Ints);
#endif
}

KERNEL_FN Vec load(const float* source) { return *reinterpret_cast<const VecInMemory*>(source); }

KERNEL_FN Vec load(const BFloat16* source) {
  return __builtin_bit_cast(Vec, widen(*reinterpret_cast<const Halves*>(source)) << 16U);
}

KERNEL_FN Vec load(const std::uint16_t* source) {
  return __builtin_convertvector(__builtin_bit_cast(Ints, widen(*reinterpret_cast<const Halves*>(source))), Vec);
}

KERNEL_FN Vec load(const std::uint8_t* source) {
  return __builtin_convertvector(widen(*reinterpret_cast<const Bytes*>(source)), Vec);
}

KERNEL_FN void store(float* destination, Vec value) { *reinterpret_cast<VecInMemory*>(destination) = value; }

KERNEL_FN void store(BFloat16* destination, Vec value) {
  *reinterpret_cast<Halves*>(destination) =
      __builtin_convertvector(round_to_bfloat16_bits(__builtin_bit_cast(Bits, value)), Halves);
}

KERNEL_FN void store(std::uint8_t* destination, Vec value) {
  *reinterpret_cast<Bytes*>(destination) = __builtin_convertvector(__builtin_convertvector(value, Ints), Bytes);
}

KERNEL_FN void store_one(float* destination, float value) { *destination = value; }
KERNEL_FN void store_one(BFloat16* destination, float value) { *destination = to_bfloat16(value); }

/// What the shared formulas in lockstep/formulas need. Compilers do not vectorise calls to libm.
struct Math {
  /// Within 2e-7 of the true value; 0 below -87, and no larger than exp(88).
  static KERNEL_FN Vec exp(Vec x) {
    constexpr float kRounder = 0x1.8p23F;  // Adding it leaves the nearest integer in the low bits.
    const Vec bounded = x > 88.0F ? broadcast(88.0F) : x;
    const Vec shifted = bounded * 1.44269504F + kRounder;
    const Vec n = shifted - kRounder;
    const Vec r = bounded - n * 0.693359375F + n * 2.12194440e-4F;  // x - n ln 2, in two parts so that it is exact.
    Vec series = r * (1.0F / 5040) + 1.0F / 720;
    series = series * r + 1.0F / 120;
    series = series * r + 1.0F / 24;
    series = series * r + 1.0F / 6;
    series = series * r + 0.5F;
    series = (series * r + 1.0F) * r + 1.0F;
    const Vec power_of_two = __builtin_bit_cast(Vec, (__builtin_bit_cast(Bits, shifted) + 127U) << 23U);
    return x < -87.0F ? Vec{} : series * power_of_two;
  }

  static KERNEL_FN Vec sqrt(Vec x) {
#if defined(LOCKSTEP_ISA_AVX512)
    return _mm512_maskz_sqrt_ps(0xFFFF, x);
#elif defined(LOCKSTEP_ISA_AVX2)
    return _mm256_sqrt_ps(x);
#else
    for (int lane = 0; lane < kLanes; ++lane) x[lane] = __builtin_sqrtf(x[lane]);
    return x;
#endif
  }
};

}  // namespace LOCKSTEP_ISA
}  // namespace lockstep::cpu
