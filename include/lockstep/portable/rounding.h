#pragma once

#include "lockstep/ops/update.h"
#include "lockstep/portable/elements.h"

namespace lockstep::portable {

/// Rounds the elements that share one random draw.
struct RoundStochastically {
  KERNEL_FN void operator()(int64_t draw) const {
    constexpr int64_t kElements = ops::RoundInto::kElementsOfADraw;
    const RandomBits bits = op.random.draw(*position, op.first / kElements + draw);
    const bool adds = restart != nullptr && *restart == 0;
    for (int64_t lane = 0; lane < kElements; ++lane) {
      const int64_t at = draw * kElements + lane;
      if (at >= elements) return;
      target[at] = round(adds ? to_float(target[at]) + source[at] : source[at], bits.word[lane / 2] >> lane % 2 * 16);
    }
  }

  /// The noise carries into the kept bits with the probability of the fraction that the dropped bits stand for.
  KERNEL_FN static BFloat16 round(float value, std::uint32_t noise) {
    const auto exact = __builtin_bit_cast(std::uint32_t, value);
    if ((exact & 0x7F800000U) == 0x7F800000U) return to_bfloat16(value);  // Infinite, or NaN.
    return {static_cast<std::uint16_t>((exact + (noise & 0xFFFFU)) >> 16U)};
  }

  ops::RoundInto op;
  int64_t elements;
  const float* source;
  const int64_t* position;
  const std::int32_t* restart;
  BFloat16* target;
};

void run(const ops::RoundInto& op, const Launch& launch, const auto& for_each) {
  using Self = ops::RoundInto;
  const int64_t elements = launch.inputs[Self::kSource].elements();
  for_each(ceil_div(elements, Self::kElementsOfADraw),
           RoundStochastically{op, elements, launch.in<float>(Self::kSource), launch.in<int64_t>(Self::kPosition),
                               launch.in<std::int32_t>(Self::kRestart), launch.out<BFloat16>(Self::kNewTarget)});
}

}  // namespace lockstep::portable
