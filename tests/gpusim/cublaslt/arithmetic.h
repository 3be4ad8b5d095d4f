#pragma once

#include <cuda_fp16.h>

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

/// Matrix products as a card computes them. cuDNN's stand-in builds on them too.
namespace gpusim {

using Floats = std::vector<float>;

/// TF32 is never stored, and fp8 is only read. NVIDIA's own host code converts f16 and fp8.
enum class Format : std::uint8_t { kF32, kTF32, kBF16, kF16, kE4M3, kE5M2 };

/// To nearest, ties to even.
inline float round_to(Format format, float value) {
  if (format == Format::kF32 || std::isnan(value)) return value;
  if (format == Format::kF16) return __half2float(__float2half(value));
  const unsigned lost_bits = format == Format::kTF32 ? 13 : 16;
  const std::uint32_t lost = (1U << lost_bits) - 1;
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return std::bit_cast<float>((bits + lost / 2 + ((bits >> lost_bits) & 1U)) & ~lost);
}

constexpr bool is_fp8(Format format) { return format == Format::kE4M3 || format == Format::kE5M2; }
constexpr int64_t size_of(Format format) {
  return is_fp8(format) ? 1 : format == Format::kBF16 || format == Format::kF16 ? 2 : 4;
}

float load_fp8(Format format, std::uint8_t bits);

inline float load(Format format, const void* array, int64_t index) {
  if (size_of(format) == 4) return static_cast<const float*>(array)[index];
  if (is_fp8(format)) return load_fp8(format, static_cast<const std::uint8_t*>(array)[index]);
  if (format == Format::kF16) return __half2float(static_cast<const __half*>(array)[index]);
  return std::bit_cast<float>(std::uint32_t{static_cast<const std::uint16_t*>(array)[index]} << 16U);
}

inline void store(Format format, void* array, int64_t index, float value) {
  if (format == Format::kBF16) {
    static_cast<std::uint16_t*>(array)[index] = std::bit_cast<std::uint32_t>(round_to(format, value)) >> 16U;
  } else if (format == Format::kF16) {
    static_cast<__half*>(array)[index] = __float2half(value);
  } else {
    static_cast<float*>(array)[index] = value;
  }
}

/// Fills memory whose contents a library leaves undefined with NaNs of every format.
void scribble(void* begin, std::size_t bytes);

struct MatrixView {
  const float* data;
  int64_t rows;
  int64_t columns;
  int64_t row_stride = columns;
  int64_t column_stride = 1;

  float at(int64_t row, int64_t column) const { return data[row * row_stride + column * column_stride]; }
  MatrixView transposed() const { return {data, columns, rows, column_stride, row_stride}; }
};

/// What tells one algorithm's results from another's.
struct Arithmetic {
  Format operands = Format::kF32;
  Format partial_sums = Format::kF32;  ///< Where the pieces of a split sum are added up.
  bool repeatable = true;              ///< If not, every run adds in another order, as atomics do.
  bool wrong = false;                  ///< See GPUSIM_WRONG_WORK.
};

/// Row by row, without gaps.
Floats multiply(const MatrixView& left, const MatrixView& right, const Arithmetic& arithmetic);

}  // namespace gpusim
