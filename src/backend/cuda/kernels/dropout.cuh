#pragma once

#include "backend/cuda/kernels/packs.cuh"

namespace lockstep::cuda {

/// Turns a draw into the factors, 0 or 1 / (1 - rate), of eight elements.
class DropoutRule {
 public:
  static constexpr int kPerDraw = 8;

  explicit DropoutRule(float rate) : threshold_(static_cast<std::uint32_t>(rate * 65536)), scale_(1 / (1 - rate)) {}

  __device__ bool drops_any() const { return threshold_ > 0; }

  __device__ float factor(const RandomBits& bits, int element) const {
    // Choosing, not indexing, keeps the words in registers.
    const std::uint32_t low = element % 4 < 2 ? bits.word[0] : bits.word[1];
    const std::uint32_t high = element % 4 < 2 ? bits.word[2] : bits.word[3];
    const std::uint32_t word = element < 4 ? low : high;
    return (element % 2 == 0 ? word & 0xFFFFU : word >> 16U) < threshold_ ? 0 : scale_;
  }

 private:
  std::uint32_t threshold_;
  float scale_;
};

}  // namespace lockstep::cuda
