#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <limits>
#include <set>
#include <thread>

#include "lockstep/core/bfloat16.h"
#include "lockstep/core/deadline.h"
#include "lockstep/core/error.h"
#include "lockstep/core/random.h"
#include "lockstep/core/tensor_type.h"
#include "lockstep/core/units.h"

namespace lockstep {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StrEq;
using testing::ThrowsMessage;

// Random123's tests/kat_vectors for philox4x32 10. Its counter is {index, position} and each pair is low word first.
TEST(Random, MatchesThePublishedPhiloxVectors) {
  constexpr std::uint64_t kOnes = ~std::uint64_t{0};
  EXPECT_THAT(RandomStream{0}.draw(0, 0).word, ElementsAre(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
  EXPECT_THAT(RandomStream{kOnes}.draw(kOnes, kOnes).word, ElementsAre(0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd));
  EXPECT_THAT(RandomStream{0x299f31d0'a4093822}.draw(0x03707344'13198a2e, 0x85a308d3'243f6a88).word,
              ElementsAre(0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1));
}

TEST(Random, GivesEachSeedAndPlaceItsOwnStream) {
  std::set<std::uint64_t> keys;
  for (const std::uint64_t seed : {0, 1, 2}) {
    for (const char* place : {"", "a", "aa", "ab", "ba", "block1.norm", "block10.norm"}) {
      EXPECT_TRUE(keys.insert(random_stream(seed, place).key).second) << seed << " " << place;
    }
  }
}

TEST(Random, UnitIntervalExcludesBothEnds) {
  EXPECT_EQ(unit_interval(0), 0x1p-24F);
  EXPECT_EQ(unit_interval(0xFFFFFFFF), 1 - 0x1p-24F);
}

std::uint16_t rounded(std::uint32_t float_bits) { return to_bfloat16(std::bit_cast<float>(float_bits)).bits; }

TEST(BFloat16, RoundsEveryGapToNearestWithTiesToEven) {
  for (const std::uint32_t sign : {0U, 0x8000U}) {
    for (std::uint32_t magnitude = 0; magnitude < 0x7F80; ++magnitude) {
      const std::uint32_t below = sign | magnitude;
      ASSERT_EQ(to_bfloat16(to_float(BFloat16{static_cast<std::uint16_t>(below)})).bits, below);
      ASSERT_EQ(rounded(below << 16U | 0x7FFFU), below);
      ASSERT_EQ(rounded(below << 16U | 0x8000U), below + below % 2);
      ASSERT_EQ(rounded(below << 16U | 0x8001U), below + 1);
    }
  }
  EXPECT_EQ(to_float(to_bfloat16(3.14159F)), 3.140625F);
}

TEST(BFloat16, KeepsInfinitiesAndNans) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  EXPECT_EQ(to_float(to_bfloat16(kInfinity)), kInfinity);
  EXPECT_EQ(to_float(to_bfloat16(-kInfinity)), -kInfinity);
  EXPECT_EQ(to_float(to_bfloat16(std::numeric_limits<float>::max())), kInfinity);
  for (const std::uint32_t nan : {0x7FC00000U, 0x7F800001U, 0xFF800001U, 0x7FFFFFFFU, 0xFFFFFFFFU}) {
    EXPECT_TRUE(std::isnan(to_float(BFloat16{rounded(nan)}))) << std::hex << nan;
  }
}

TEST(Shape, CountsAndChangesItsLastAxis) {
  const Shape shape{2, 3, 5};
  EXPECT_EQ(shape.elements(), 30);
  EXPECT_EQ(shape.rows(), 6);
  EXPECT_EQ(shape.with_back(7), (Shape{2, 3, 7}));
  EXPECT_EQ(shape.without_back(), (Shape{2, 3}));
  EXPECT_NE(shape, (Shape{2, 3, 5, 1}));
  EXPECT_EQ(Shape{}.elements(), 1);
  EXPECT_EQ((TensorType{DType::kBF16, {1 << 20, 1 << 20}}.bytes()), int64_t{1} << 41);
  EXPECT_EQ(to_string(TensorType{DType::kBF16, shape}), "bf16[2,3,5]");
  EXPECT_EQ(to_string(TensorType{}), "nothing");
}

TEST(Shape, RefusesWhatNoTensorCanBe) {
  const auto appending = [](const Shape& shape, int64_t extent) { return [=] { return shape.appended(extent); }; };
  EXPECT_THAT(appending({2}, 0), ThrowsMessage<Error>(HasSubstr("at least 1, got 0")));
  EXPECT_THAT(appending({2}, -3), ThrowsMessage<Error>(HasSubstr("at least 1, got -3")));
  EXPECT_THAT(appending({1, 1, 1, 1, 1, 1}, 1), ThrowsMessage<Error>(HasSubstr("6 axes at most")));
  EXPECT_EQ(appending({1 << 22}, 1 << 22)().elements(), int64_t{1} << 44);
  for (const int64_t extent : {int64_t{1 << 22} + 1, int64_t{1} << 42, std::numeric_limits<int64_t>::max()}) {
    EXPECT_THAT(appending({1 << 22}, extent), ThrowsMessage<Error>(HasSubstr("fits in no memory")));
  }
}

TEST(Error, GainsItsPlaceAndKeepsItsStatus) {
  const auto refuses = [] { at_place("stem", [] { refuse("got {}", 3); }); };
  EXPECT_THAT(refuses, ThrowsMessage<Error>(StrEq("stem: got 3")));
  EXPECT_THAT(refuses, testing::Throws<Error>(testing::Property(&Error::status, ExitStatus::kRefused)));
}

TEST(Units, ReadAsPeopleWriteThem) {
  EXPECT_EQ(format_bytes(0), "0 B");
  EXPECT_EQ(format_bytes(1023), "1023 B");
  EXPECT_EQ(format_bytes(1024), "1.00 KiB");
  EXPECT_EQ(format_bytes(1495 * kMebibyte), "1.46 GiB");
  EXPECT_EQ(format_bytes(int64_t{1} << 62), "4096.00 PiB");

  EXPECT_EQ(format_count(999), "999");
  EXPECT_EQ(format_count(1000), "1,000");
  EXPECT_EQ(format_count(25557032), "25,557,032");

  EXPECT_EQ(format_duration(42.4), "42s");
  EXPECT_EQ(format_duration(59.6), "1m00s");
  EXPECT_EQ(format_duration(185), "3m05s");
  EXPECT_EQ(format_duration(7800), "2h10m");
}

TEST(Deadline, DoesNotCountASuspension) {
  Deadline deadline(0.6);
  std::this_thread::sleep_for(std::chrono::milliseconds(700));
  EXPECT_FALSE(deadline.has_passed());
  std::this_thread::sleep_for(std::chrono::milliseconds(150));
  EXPECT_TRUE(deadline.has_passed());
}

}  // namespace
}  // namespace lockstep
