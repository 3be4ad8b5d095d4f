#pragma once

#include <array>
#include <initializer_list>
#include <string>

#include "lockstep/core/integer.h"

namespace lockstep {

/// The extents of a contiguous row-major tensor.
class Shape {
 public:
  static constexpr int kMaxRank = 6;

  Shape() = default;
  Shape(std::initializer_list<int64_t> extents);

  int rank() const { return rank_; }
  int64_t operator[](int axis) const { return extents_[axis]; }
  int64_t back() const { return extents_[rank_ - 1]; }
  const int64_t* begin() const { return extents_.data(); }
  const int64_t* end() const { return extents_.data() + rank_; }

  int64_t elements() const { return elements_; }
  /// The product of all extents but the last: most ops see a tensor as [rows(), back()].
  int64_t rows() const { return elements_ / back(); }

  Shape with_back(int64_t extent) const { return without_back().appended(extent); }
  Shape without_back() const;
  Shape without_front() const;
  Shape prepended(int64_t extent) const;
  /// Refuses an extent below 1, and a size too large for any machine, so that sums of sizes cannot overflow.
  Shape appended(int64_t extent) const;

  bool operator==(const Shape&) const = default;

 private:
  std::array<int64_t, kMaxRank> extents_{};
  int64_t elements_ = 1;
  int rank_ = 0;
};

/// Formats a shape as "[64,28,28,512]".
std::string to_string(const Shape& shape);

}  // namespace lockstep
