#include "gpusim/cublaslt/arithmetic.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <random>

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

float round_to(Format format, float value) {
  if (format == Format::kF32 || std::isnan(value)) return value;
  const unsigned lost_bits = format == Format::kTF32 ? 13 : 16;
  const std::uint32_t lost = (1U << lost_bits) - 1;
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return std::bit_cast<float>((bits + lost / 2 + ((bits >> lost_bits) & 1U)) & ~lost);
}

float load(Format format, const void* array, int64_t index) {
  if (format != Format::kBF16) return static_cast<const float*>(array)[index];
  return std::bit_cast<float>(std::uint32_t{static_cast<const std::uint16_t*>(array)[index]} << 16U);
}

void store(Format format, void* array, int64_t index, float value) {
  if (format == Format::kBF16) {
    static_cast<std::uint16_t*>(array)[index] = std::bit_cast<std::uint32_t>(round_to(format, value)) >> 16U;
  } else {
    static_cast<float*>(array)[index] = value;
  }
}

void scribble(void* begin, std::size_t bytes) {
  if (bytes > 0) std::memset(begin, 0xFF, bytes);
}

Floats multiply(const MatrixView& left, const MatrixView& right, const Arithmetic& arithmetic) {
  const int64_t terms = left.columns;
  const int64_t first_term = arithmetic.repeatable ? 0 : random_below(terms);
  const auto turn_of = [&](int64_t term) { return term < first_term ? term - first_term + terms : term - first_term; };

  Floats rows(left.rows * terms);
  for (int64_t row = 0; row < left.rows; ++row) {
    for (int64_t term = 0; term < terms; ++term) {
      rows[row * terms + turn_of(term)] = round_to(arithmetic.operands, left.at(row, term));
    }
  }

  Floats product(left.rows * right.columns);
  std::vector<Lanes> columns(terms);
  for (int64_t first = 0; first < right.columns; first += kLanes) {
    const int64_t lanes = std::min<int64_t>(kLanes, right.columns - first);
    for (int64_t term = 0; term < terms; ++term) {
      for (int64_t lane = 0; lane < lanes; ++lane) {
        columns[turn_of(term)][lane] = round_to(arithmetic.operands, right.at(term, first + lane));
      }
    }
    for (int64_t row = 0; row < left.rows; ++row) {
      const Lanes sums = split_sum_of_products(&rows[row * terms], columns.data(), terms, arithmetic.partial_sums);
      std::copy_n(sums.begin(), lanes, &product[row * right.columns + first]);
    }
  }
  return product;
}

}  // namespace gpusim
