#pragma once

#include <array>

#include "backend/cpu/simd/vec.h"

/// The loops that kernels are made of. A kernel's body is written once, on a pack: the same columns of several arrays.
namespace lockstep::cpu {
inline namespace LOCKSTEP_ISA {

struct FullPack {
  int64_t first;

  template <class T>
  KERNEL_FN Vec load(const T* array) const {
    return cpu::load(array + first);
  }
  template <class T>
  KERNEL_FN void store(T* array, Vec value) const {
    cpu::store(array + first, value);
  }
  static KERNEL_FN Vec masked(Vec value, float /*fill*/) { return value; }
};

/// The last, incomplete pack of an array. Lanes beyond the end load as zero, and the memory there is never touched.
struct PartialPack {
  int64_t first;
  int64_t count;

  template <class T>
  KERNEL_FN Vec load(const T* array) const {
    std::array<T, kLanes> padded{};
    __builtin_memcpy(padded.data(), array + first, count * sizeof(T));
    return cpu::load(padded.data());
  }
  template <class T>
  KERNEL_FN void store(T* array, Vec value) const {
    std::array<T, kLanes> padded{};
    cpu::store(padded.data(), value);
    __builtin_memcpy(array + first, padded.data(), count * sizeof(T));
  }
  /// Puts `fill` in the lanes beyond the end, for reductions.
  KERNEL_FN Vec masked(Vec value, float fill) const {
    return lane_numbers() < static_cast<float>(count) ? value : broadcast(fill);
  }
};

/// Calls body(pack) for the elements from `begin` to `end`.
template <class Body>
KERNEL_FN void for_each_pack(int64_t begin, int64_t end, Body body) {
  const int64_t rest = (end - begin) % kLanes;
  for (; begin + kLanes <= end; begin += kLanes) body(FullPack{begin});
  if (rest > 0) body(PartialPack{begin, rest});
}

/// The sum of term(pack) over `count` elements.
template <class Term>
KERNEL_FN float sum_packs(int64_t count, Term term) {
  Vec sum{};
  for_each_pack(0, count, [&](auto pack) { sum += pack.masked(term(pack), 0); });
  return sum_lanes(sum);
}

/// Calls body(begin, end) on all threads, for blocks of `block` items.
template <class Body>
void parallel_blocks(int64_t count, int64_t block, Body body) {
#pragma omp parallel for schedule(static) firstprivate(body) if (count > block)
  for (int64_t begin = 0; begin < count; begin += block) body(begin, min(begin + block, count));
}

/// Calls body(pack) on all threads, for a whole array.
template <class Body>
void parallel_packs(int64_t count, Body body) {
  parallel_blocks(count, kBlockElements, [=](int64_t begin, int64_t end) { for_each_pack(begin, end, body); });
}

/// Calls body(row) on all threads, for each row of `width` elements.
template <class Body>
void parallel_rows(int64_t rows, int64_t width, Body body) {
  parallel_blocks(rows, ceil_div(kBlockElements, width), [=](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) body(row);
  });
}

template <class T>
void parallel_zero(T* array, int64_t count) {
  parallel_packs(count, [=](auto pack) { pack.store(array, Vec{}); });
}

/// Calls body(T{}) with the C++ type of an f32 or bf16 tensor.
template <class Body>
KERNEL_FN void with_element_type(const Tensor& tensor, Body body) {
  if (tensor.type.dtype == DType::kBF16) {
    body(BFloat16{});
  } else {
    body(float{});
  }
}

struct TwoVecs {
  Vec first{};
  Vec second{};
};

/// Makes two sums down each column, over the first `rows` rows of a tensor of the given shape. terms(pack, row) gives
/// what to add, and finish(column, first, second) gets the totals. The workspace is laid out by ColumnChunks.
template <class Terms, class Finish>
void sum_columns(const Shape& shape, int64_t rows, std::byte* workspace, Terms terms, Finish finish) {
  const ColumnChunks chunks(shape);
  const int64_t width = shape.back();
  // Narrow rows would each wait for the last one's sums to be stored. Wide ones must be read in order, for the
  // prefetcher's sake: several at once took twice as long.
  const int64_t rows_in_registers = width <= 32 ? 8 : 1;
  const auto partial_sums = [=](int64_t chunk) {
    return reinterpret_cast<float*>(workspace) + 2 * chunk * chunks.stride;
  };

  parallel_blocks(rows, chunks.rows, [=](int64_t begin, int64_t end) {
    float* first = partial_sums(begin / chunks.rows);
    float* second = first + chunks.stride;
    __builtin_memset(first, 0, 2 * chunks.stride * sizeof(float));
    for (int64_t top = begin; top < end; top += rows_in_registers) {
      for_each_pack(0, width, [&](auto pack) {
        TwoVecs sums;
        for (int64_t row = top; row < min(top + rows_in_registers, end); ++row) {
          const TwoVecs term = terms(pack, row);
          sums = {sums.first + term.first, sums.second + term.second};
        }
        pack.store(first, pack.load(first) + sums.first);
        pack.store(second, pack.load(second) + sums.second);
      });
    }
  });

  constexpr int64_t kColumnsAtOnce = 256;
  parallel_blocks(width, kColumnsAtOnce, [=](int64_t begin, int64_t end) {
    std::array<double, kColumnsAtOnce> first{};
    std::array<double, kColumnsAtOnce> second{};
    for (int64_t chunk = 0; chunk < ceil_div(rows, chunks.rows); ++chunk) {
      const float* partial = partial_sums(chunk) + begin;
      for (int64_t column = 0; column < end - begin; ++column) {
        first[column] += partial[column];
        second[column] += partial[chunks.stride + column];
      }
    }
    for (int64_t column = begin; column < end; ++column) finish(column, first[column - begin], second[column - begin]);
  });
}

}  // namespace LOCKSTEP_ISA
}  // namespace lockstep::cpu
