#pragma once

#include <array>

#include "backend/cpu/simd/vec.h"
#include "lockstep/core/random.h"

namespace lockstep::cpu {
inline namespace LOCKSTEP_ISA {

/// Dropout's factors, 0 or 1 / (1 - rate), for `kSize` consecutive elements of one sample.
template <int64_t kSize>
class DropoutMask {
 public:
  static constexpr int64_t kPerDraw = 8;

  /// `first` is a multiple of kPerDraw.
  KERNEL_FN DropoutMask(RandomStream random, float rate, int64_t position, int64_t first)
      : threshold_(__builtin_floorf(rate * 65536)), scale_(1 / (1 - rate)) {
    for (int64_t draw = 0; draw < kSize / kPerDraw; ++draw) {
      const RandomBits bits = random.draw(position, first / kPerDraw + draw);
      for (int word = 0; word < 4; ++word) words_[4 * draw + word] = bits.word[word];
    }
  }

  /// The factors from element `first + offset` on.
  KERNEL_FN Vec factors(int64_t offset) const {
    const Vec numbers = load(reinterpret_cast<const std::uint16_t*>(words_.data()) + offset);
    return numbers < threshold_ ? Vec{} : broadcast(scale_);
  }

 private:
  std::array<std::uint32_t, kSize / 2> words_;
  float threshold_;
  float scale_;
};

}  // namespace LOCKSTEP_ISA
}  // namespace lockstep::cpu
