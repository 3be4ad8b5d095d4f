#pragma once

#include <array>
#include <utility>

#include "backend/cpu/simd/vec.h"

/// Products of f32 matrices small enough for the nearest caches, on one thread.
namespace lockstep::cpu {
inline namespace LOCKSTEP_ISA {

/// A row-major matrix.
struct Tile {
  float* data;
  int64_t stride;

  KERNEL_FN float* operator[](int64_t row) const { return data + row * stride; }
  KERNEL_FN Tile from_row(int64_t row) const { return {(*this)[row], stride}; }
};

/// The left factor is read an element at a time, so it may be transposed at no cost.
struct LeftFactor {
  const float* data;
  int64_t row_stride;
  int64_t column_stride;
};

KERNEL_FN LeftFactor plain(Tile tile) { return {tile.data, tile.stride, 1}; }
KERNEL_FN LeftFactor transposed(Tile tile) { return {tile.data, 1, tile.stride}; }

struct ProductSize {
  int64_t rows;     ///< A multiple of kProductRows.
  int64_t columns;  ///< A multiple of kLanes.
  int64_t inner;
};

enum class Into : std::uint8_t { kReplace, kAdd };

constexpr int64_t kProductRows = 4;

/// kProductRows by kVecs vectors of the result, summed in registers.
template <int64_t kVecs>
KERNEL_FN void multiply_block(Into into, Tile c, LeftFactor a, Tile b, int64_t inner) {
  std::array<std::array<Vec, kVecs>, kProductRows> sums{};
  for (int64_t k = 0; k < inner; ++k) {
    std::array<Vec, kVecs> right{};
#pragma GCC unroll 4
    for (int64_t v = 0; v < kVecs; ++v) right[v] = load(b[k] + v * kLanes);
#pragma GCC unroll 4
    for (int64_t row = 0; row < kProductRows; ++row) {
      const float left = a.data[row * a.row_stride + k * a.column_stride];
#pragma GCC unroll 4
      for (int64_t v = 0; v < kVecs; ++v) sums[row][v] += left * right[v];
    }
  }
#pragma GCC unroll 4
  for (int64_t row = 0; row < kProductRows; ++row) {
#pragma GCC unroll 4
    for (int64_t v = 0; v < kVecs; ++v) {
      float* result = c[row] + v * kLanes;
      store(result, into == Into::kAdd ? load(result) + sums[row][v] : sums[row][v]);
    }
  }
}

/// c = a * b, or c += a * b.
inline void multiply(Into into, Tile c, LeftFactor a, Tile b, ProductSize size) {
  const auto multiply_columns = [&]<int64_t kVecs>(int64_t column) {
    for (; column + kVecs * kLanes <= size.columns; column += kVecs * kLanes) {
      for (int64_t row = 0; row < size.rows; row += kProductRows) {
        const LeftFactor rows{a.data + row * a.row_stride, a.row_stride, a.column_stride};
        multiply_block<kVecs>(into, {c[row] + column, c.stride}, rows, {b.data + column, b.stride}, size.inner);
      }
    }
    return column;
  };
  int64_t column = 0;
  // AVX-512 has 32 registers, enough for blocks of four vectors, and AVX2 has 16, enough for three.
  if constexpr (kIsa == Isa::kAvx512) column = multiply_columns.template operator()<4>(column);
  if constexpr (kIsa == Isa::kAvx2) column = multiply_columns.template operator()<3>(column);
  column = multiply_columns.template operator()<2>(column);
  multiply_columns.template operator()<1>(column);
}

/// Interleaves the lanes of two vectors, from lane kFirst on.
template <std::size_t kFirst, std::size_t... kLane>
KERNEL_FN Vec interleave(Vec a, Vec b, std::index_sequence<kLane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, (kFirst + kLane / 2 + kLane % 2 * kLanes)...);
}

/// The `rows` and `columns` are those of `from`, and multiples of kLanes.
inline void transpose(Tile to, Tile from, int64_t rows, int64_t columns) {
  for (int64_t top = 0; top < rows; top += kLanes) {
    for (int64_t left = 0; left < columns; left += kLanes) {
      std::array<Vec, kLanes> square{};
#pragma GCC unroll 16
      for (int row = 0; row < kLanes; ++row) square[row] = load(from[top + row] + left);
        // Each shuffle moves one bit of an element's row into its column.
#pragma GCC unroll 4
      for (int bit = 1; bit < kLanes; bit *= 2) {
        const std::array<Vec, kLanes> old = square;
#pragma GCC unroll 8
        for (int row = 0; row < kLanes / 2; ++row) {
          square[2 * row] = interleave<0>(old[row], old[row + kLanes / 2], std::make_index_sequence<kLanes>());
          square[2 * row + 1] =
              interleave<kLanes / 2>(old[row], old[row + kLanes / 2], std::make_index_sequence<kLanes>());
        }
      }
#pragma GCC unroll 16
      for (int row = 0; row < kLanes; ++row) store(to[left + row] + top, square[row]);
    }
  }
}

}  // namespace LOCKSTEP_ISA
}  // namespace lockstep::cpu
