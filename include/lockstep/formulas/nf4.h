#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <span>

#include "lockstep/core/integer.h"

namespace lockstep::formulas {

/// 64 neighbouring weights in 4 bits each, as bitsandbytes' NF4 has them (Dettmers et al. 2023).
struct Nf4Block {
  static constexpr int kElements = 64;

  /// The 16 values that a code stands for. They are quantiles of a normal distribution.
  KERNEL_FN static constexpr std::array<float, 16> levels() {
    return {-1.0F,          -0.6961928010F, -0.5250730515F, -0.3949174881F,
            -0.2844413817F, -0.1847734302F, -0.0910500363F, 0.0F,
            0.0795802996F,  0.1609302014F,  0.2461123019F,  0.3379152417F,
            0.4407098293F,  0.5626170039F,  0.7229568362F,  1.0F};
  }

  /// Takes up to kElements values. Each gets the nearest level, and the lower one on a tie.
  static Nf4Block of(std::span<const float> values) {
    constexpr std::array<float, 16> kLevels = levels();
    Nf4Block block{};
    for (const float value : values) block.largest = std::max(block.largest, std::abs(value));
    const float reciprocal = block.largest > 0 ? 1 / block.largest : 0;
    for (std::size_t at = 0; at < values.size(); ++at) {
      unsigned code = 0;
      for (int level = 1; level < 16; ++level)
        code += values[at] * reciprocal > (kLevels[level - 1] + kLevels[level]) / 2 ? 1 : 0;
      block.codes[at / 2] |= at % 2 == 0 ? code << 4U : code;
    }
    return block;
  }

  KERNEL_FN unsigned code(int at) const { return at % 2 == 0 ? codes[at / 2] >> 4U : codes[at / 2] & 15U; }
  float operator[](int at) const { return levels()[code(at)] * largest; }

  std::array<std::uint8_t, kElements / 2> codes;  ///< The first of two is in the high half of its byte.
  float largest;                                  ///< The largest magnitude.
};

}  // namespace lockstep::formulas
