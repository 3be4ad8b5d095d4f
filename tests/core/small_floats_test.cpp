#include "lockstep/core/small_floats.h"

#include <gtest/gtest.h>

#include <cmath>

namespace lockstep {
namespace {

/// Every finite code comes back from f32, and a value between two neighbours goes to the nearer or to the even one.
template <class T>
void expect_to_round_to_nearest(float smallest, float largest) {
  using Bits = decltype(T::bits);
  EXPECT_EQ(to_float(T{1}), smallest);
  EXPECT_EQ(to_float(T{T::kFirstNotFinite - 1}), largest);
  for (unsigned code = 0; code + 1 < T::kFirstNotFinite; ++code) {
    const float value = to_float(T{static_cast<Bits>(code)});
    const float middle = (value + to_float(T{static_cast<Bits>(code + 1)})) / 2;
    ASSERT_EQ(T::of(-value).bits, code | T::kSign);
    ASSERT_EQ(T::of(middle).bits, code + code % 2);
    ASSERT_EQ(T::of(std::nextafter(middle, 0.0F)).bits, code);
    ASSERT_EQ(T::of(std::nextafter(middle, INFINITY)).bits, code + 1);
  }
  EXPECT_TRUE(std::isnan(to_float(T::of(NAN))));
}

TEST(SmallFloats, RoundToNearestWithTiesToEven) {
  expect_to_round_to_nearest<Float16>(0x1p-24F, 65504);
  expect_to_round_to_nearest<Float8E4M3>(0x1p-9F, 448);
  expect_to_round_to_nearest<Float8E5M2>(0x1p-16F, 57344);
}

TEST(SmallFloats, F16OverflowsAndFp8Saturates) {
  EXPECT_EQ(rounded_to(DType::kF16, 65519), 65504);
  EXPECT_EQ(rounded_to(DType::kF16, -65520), -INFINITY);
  EXPECT_EQ(rounded_to(DType::kE4M3, 1e9F), 448);
  EXPECT_EQ(rounded_to(DType::kE5M2, -1e9F), -57344);
}

}  // namespace
}  // namespace lockstep
