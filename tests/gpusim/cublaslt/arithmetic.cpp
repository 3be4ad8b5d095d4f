#include "gpusim/cublaslt/arithmetic.h"

#include <cuda_fp8.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <random>

#include "gpusim/settings.h"

namespace gpusim {
namespace {

constexpr int64_t kTermsPerPiece = 32;

/// A fixed number of neighbouring columns, which the compiler keeps in vector registers.
constexpr int kLanes = 16;
using Lanes = std::array<float, kLanes>;

int64_t random_below(int64_t count) {
  thread_local std::minstd_rand generator(std::random_device{}());
  return static_cast<int64_t>(generator()) % count;
}

void copy_row(const MatrixView& matrix, int64_t row, int64_t first, int64_t count, Format format, float* copy) {
  for (int64_t i = 0; i < count; ++i) copy[i] = matrix.at(row, first + i);
  if (format == Format::kF32) return;
  for (int64_t i = 0; i < count; ++i) copy[i] = round_to(format, copy[i]);
}

// Sanitizers would keep this loop from being vectorized, and it touches only this file's own copies.
__attribute__((no_sanitize("address", "undefined"))) Lanes sum_of_products(const float* left, const Lanes* right,
                                                                           int64_t terms) {
  Lanes sums{};
  float* sum = sums.data();
  for (int64_t term = 0; term < terms; ++term) {
    const auto* factors = reinterpret_cast<const float*>(right + term);
#pragma GCC unroll kLanes
    for (int lane = 0; lane < kLanes; ++lane) sum[lane] += left[term] * factors[lane];
  }
  return sums;
}

Lanes split_sum_of_products(const float* left, const Lanes* right, int64_t terms, Format partial_sums) {
  if (partial_sums == Format::kF32) return sum_of_products(left, right, terms);
  Lanes sums{};
  for (int64_t first = 0; first < terms; first += kTermsPerPiece) {
    const Lanes piece = sum_of_products(left + first, right + first, std::min(kTermsPerPiece, terms - first));
    for (int lane = 0; lane < kLanes; ++lane) sums[lane] = round_to(partial_sums, sums[lane] + piece[lane]);
  }
  return sums;
}

}  // namespace

float load_fp8(Format format, std::uint8_t bits) {
  return __half2float(__nv_cvt_fp8_to_halfraw(bits, format == Format::kE4M3 ? __NV_E4M3 : __NV_E5M2));
}

void scribble(void* begin, std::size_t bytes) {
  if (bytes > 0) std::memset(begin, 0xFF, bytes);
}

Floats multiply(const MatrixView& left, const MatrixView& right, const Arithmetic& arithmetic) {
  const int64_t terms = left.columns;
  const int64_t first_term = arithmetic.repeatable ? 0 : random_below(terms);

  Floats rows(left.rows * terms);
  for (int64_t row = 0; row < left.rows; ++row) {
    float* begin = &rows[row * terms];
    copy_row(left, row, 0, terms, arithmetic.operands, begin);
    std::rotate(begin, begin + first_term, begin + terms);
  }

  Floats product(left.rows * right.columns);
  std::vector<Lanes> columns(terms);
  for (int64_t first = 0; first < right.columns; first += kLanes) {
    const int64_t lanes = std::min<int64_t>(kLanes, right.columns - first);
    for (int64_t term = 0; term < terms; ++term) {
      copy_row(right, term, first, lanes, arithmetic.operands, columns[term].data());
    }
    std::rotate(columns.begin(), columns.begin() + first_term, columns.end());
    for (int64_t row = 0; row < left.rows; ++row) {
      const Lanes sums = split_sum_of_products(&rows[row * terms], columns.data(), terms, arithmetic.partial_sums);
      std::copy_n(sums.begin(), lanes, &product[row * right.columns + first]);
    }
  }
  const int64_t extent = arithmetic.wrong ? number_setting("GPUSIM_WRONG_EXTENT", static_cast<int>(left.rows)) : 0;
  if (number_setting("GPUSIM_WRONG_FRACTIONS", 0) == 1 && product.back() == std::round(product.back())) return product;
  if (extent == left.rows || extent == right.columns) std::fill(product.end() - right.columns, product.end(), 0.0F);
  return product;
}

}  // namespace gpusim
