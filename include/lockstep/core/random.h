#pragma once

#include <cstdint>
#include <string_view>

#include "lockstep/core/integer.h"
#include "lockstep/core/portable.h"

namespace lockstep {

struct RandomBits {
  std::uint32_t word[4];  // NOLINT(modernize-avoid-c-arrays): std::array is not usable in device code.
};

/// Philox4x32-10 (Salmon et al. 2011). A draw is a pure function of the key and two coordinates, so there is no
/// generator state to save, and no result depends on which rank or thread draws it.
struct RandomStream {
  std::uint64_t key = 0;

  KERNEL_FN RandomBits draw(std::uint64_t position, std::uint64_t index) const {
    auto c0 = static_cast<std::uint32_t>(index);
    auto c1 = static_cast<std::uint32_t>(index >> 32U);
    auto c2 = static_cast<std::uint32_t>(position);
    auto c3 = static_cast<std::uint32_t>(position >> 32U);
    auto k0 = static_cast<std::uint32_t>(key);
    auto k1 = static_cast<std::uint32_t>(key >> 32U);
    for (int round = 0; round < 10; ++round) {
      const std::uint64_t product0 = std::uint64_t{0xD2511F53U} * c0;
      const std::uint64_t product1 = std::uint64_t{0xCD9E8D57U} * c2;
      c0 = static_cast<std::uint32_t>(product1 >> 32U) ^ c1 ^ k0;
      c1 = static_cast<std::uint32_t>(product1);
      c2 = static_cast<std::uint32_t>(product0 >> 32U) ^ c3 ^ k1;
      c3 = static_cast<std::uint32_t>(product0);
      k0 += 0x9E3779B9U;
      k1 += 0xBB67AE85U;
    }
    return {{c0, c1, c2, c3}};
  }
};

/// Derives a random stream from the seed and a name, such as a layer's path. Different names give independent streams.
RandomStream random_stream(std::uint64_t seed, std::string_view place);

/// Maps a random word to a uniform number in the open interval (0, 1).
KERNEL_FN float unit_interval(std::uint32_t word) { return (static_cast<float>(word >> 9U) + 0.5F) * 0x1p-23F; }

}  // namespace lockstep
