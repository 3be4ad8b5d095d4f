#pragma once

#include "lockstep/ops/quantized.h"
#include "lockstep/portable/elements.h"

namespace lockstep::portable {

/// Unpacks a run of neighbouring weights. A GPU's thread writes 16 bytes of bf16 with it.
struct UnpackNf4 {
  static constexpr int kRun = 8;

  KERNEL_FN void operator()(int64_t run) const {
    static constexpr std::array<float, 16> kLevels = formulas::Nf4Block::levels();
    constexpr int kBlock = formulas::Nf4Block::kElements;
    const formulas::Nf4Block& block = blocks[run * kRun / kBlock];
    const auto first = static_cast<int>(run * kRun % kBlock);
    for (int at = 0; at < kRun && run * kRun + at < elements; ++at)
      weight.set(run * kRun + at, kLevels[block.code(first + at)] * block.largest);
  }

  const formulas::Nf4Block* blocks;
  int64_t elements;
  Floats weight;
};

void run(const ops::FromNf4& op, const Launch& launch, const auto& for_each) {
  const int64_t elements = op.weight.shape.elements();
  for_each(ceil_div(elements, UnpackNf4::kRun),
           UnpackNf4{static_cast<const formulas::Nf4Block*>(launch.inputs[ops::FromNf4::kBlocks].data), elements,
                     Floats(launch.outputs[ops::FromNf4::kWeight])});
}

}  // namespace lockstep::portable
