#include "image/resize.h"

#ifdef __x86_64__

#include <immintrin.h>

#include <algorithm>
#include <array>
#include <vector>

#define AVX2 __attribute__((target("avx2")))

namespace lockstep::image {
namespace {

/// _mm256_madd_epi16 multiplies pairs of i16 and adds each pair. A weight does not fit in an i16, so it is split into
/// high * 2^kLowBits + low, and the two parts are summed separately.
constexpr int kLowBits = kWeightBits / 2;

/// The weights of two consecutive taps.
struct WeightPair {
  std::array<std::int16_t, 2> high;
  std::array<std::int16_t, 2> low;
};

/// Groups the weights in pairs, [outputs, ceil(count / 2)]. An odd count is padded with a zero weight.
std::vector<WeightPair> pair_up(const Taps& taps) {
  const int64_t pairs = ceil_div(taps.count, 2);
  std::vector<WeightPair> paired(taps.outputs() * pairs);
  for (int64_t i = 0; i < taps.outputs(); ++i) {
    for (int64_t tap = 0; tap < taps.count; ++tap) {
      const std::int32_t weight = taps.weights[i * taps.count + tap];
      paired[i * pairs + tap / 2].high[tap % 2] = weight >> kLowBits;
      paired[i * pairs + tap / 2].low[tap % 2] = weight & ((1 << kLowBits) - 1);
    }
  }
  return paired;
}

/// Accumulates eight weighted sums of pixel values.
class Sums {
 public:
  AVX2 Sums() : high_(_mm256_setzero_si256()), low_(_mm256_set1_epi32(1 << (kWeightBits - 1))) {}

  /// `levels` is i16[8 sums, 2 taps].
  AVX2 void add(__m256i levels, const WeightPair& weights) {
    high_ = _mm256_add_epi32(high_, _mm256_madd_epi16(levels, _mm256_broadcastd_epi32(_mm_loadu_si32(&weights.high))));
    low_ = _mm256_add_epi32(low_, _mm256_madd_epi16(levels, _mm256_broadcastd_epi32(_mm_loadu_si32(&weights.low))));
  }

  /// The sums as pixel values, i32[8], rounded but not clamped.
  AVX2 __m256i levels() const {
    return _mm256_srai_epi32(_mm256_add_epi32(_mm256_slli_epi32(high_, kLowBits), low_), kWeightBits);
  }

 private:
  __m256i high_;
  __m256i low_;
};

/// Clamps four Sums and packs them as u8[2 lanes of 128 bits, 4 arguments, 4 sums].
AVX2 __m256i pack(const Sums& a, const Sums& b, const Sums& c, const Sums& d) {
  return _mm256_packus_epi16(_mm256_packs_epi32(a.levels(), b.levels()), _mm256_packs_epi32(c.levels(), d.levels()));
}

/// Loads two RGB pixels from each of two rows, as i16[2 rows, 4 channels, 2 pixels]. The fourth channel is zero.
AVX2 __m256i load_pixel_pairs(const std::uint8_t* upper, const std::uint8_t* lower) {
  const __m128i by_channel = _mm_setr_epi8(0, -1, 3, -1, 1, -1, 4, -1, 2, -1, 5, -1, -1, -1, -1, -1);
  const __m256i rows =
      _mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(lower), reinterpret_cast<const __m128i*>(upper));
  return _mm256_shuffle_epi8(rows, _mm256_broadcastsi128_si256(by_channel));
}

/// Resizes four rows at a time, which share each load of weights. The last row is repeated to fill a group.
AVX2 Pixels horizontal_avx2(const Pixels& input, const Taps& taps) {
  const std::vector<WeightPair> paired = pair_up(taps);
  const int64_t pairs = ceil_div(taps.count, 2);
  const int64_t height = input.size().height;
  Pixels output({height, taps.outputs()});
  for (int64_t y = 0; y < height; y += 4) {
    const auto row = [&](int64_t i) { return std::min(y + i, height - 1); };
    const std::array from{input.row(row(0)), input.row(row(1)), input.row(row(2)), input.row(row(3))};
    const std::array to{output.row(row(0)), output.row(row(1)), output.row(row(2)), output.row(row(3))};
    const WeightPair* weights = paired.data();
    int64_t written = 0;
    for (const int64_t first : taps.first) {
      Sums rows01;
      Sums rows23;
      for (int64_t pair = 0, at = first * kChannels; pair < pairs; ++pair, ++weights, at += 2 * kChannels) {
        rows01.add(load_pixel_pairs(from[0] + at, from[1] + at), *weights);
        rows23.add(load_pixel_pairs(from[2] + at, from[3] + at), *weights);
      }
      // The fourth byte of each store is overwritten by the next pixel, or falls in the row's slack.
      const __m256i levels = pack(rows01, rows23, rows01, rows23);
      const __m128i rows02 = _mm256_castsi256_si128(levels);
      const __m128i rows13 = _mm256_extracti128_si256(levels, 1);
      _mm_storeu_si32(to[0] + written, rows02);
      _mm_storeu_si32(to[1] + written, rows13);
      _mm_storeu_si32(to[2] + written, _mm_srli_epi64(rows02, 32));
      _mm_storeu_si32(to[3] + written, _mm_srli_epi64(rows13, 32));
      written += kChannels;
    }
  }
  return output;
}

AVX2 Pixels vertical_avx2(const Pixels& input, const Taps& taps) {
  static_assert(Pixels::kSlack >= sizeof(__m256i));
  const std::vector<WeightPair> paired = pair_up(taps);
  const int64_t pairs = ceil_div(taps.count, 2);
  const int64_t row_bytes = input.size().width * kChannels;
  const __m256i zero = _mm256_setzero_si256();
  Pixels output({taps.outputs(), input.size().width});
  std::vector<const std::uint8_t*> from(2 * pairs);
  for (int64_t y = 0; y < taps.outputs(); ++y) {
    for (int64_t tap = 0; tap < 2 * pairs; ++tap) from[tap] = input.row(taps.first[y] + std::min(tap, taps.count - 1));
    std::uint8_t* to = output.row(y);
    for (int64_t at = 0; at < row_bytes; at += sizeof(__m256i)) {
      // Unpacking and packing both work within 128-bit lanes, so packing restores the original order.
      Sums a, b, c, d;
      for (int64_t pair = 0; pair < pairs; ++pair) {
        const __m256i upper = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from[2 * pair] + at));
        const __m256i lower = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from[2 * pair + 1] + at));
        const __m256i front = _mm256_unpacklo_epi8(upper, lower);
        const __m256i back = _mm256_unpackhi_epi8(upper, lower);
        const WeightPair& weights = paired[y * pairs + pair];
        a.add(_mm256_unpacklo_epi8(front, zero), weights);
        b.add(_mm256_unpackhi_epi8(front, zero), weights);
        c.add(_mm256_unpacklo_epi8(back, zero), weights);
        d.add(_mm256_unpackhi_epi8(back, zero), weights);
      }
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(to + at), pack(a, b, c, d));
    }
  }
  return output;
}

}  // namespace

Passes fastest_passes() {
  return __builtin_cpu_supports("avx2") ? Passes{horizontal_avx2, vertical_avx2} : portable_passes();
}

}  // namespace lockstep::image

#else

lockstep::image::Passes lockstep::image::fastest_passes() { return portable_passes(); }

#endif
