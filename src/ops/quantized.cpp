#include "lockstep/ops/quantized.h"

namespace lockstep::ops {

TensorType nf4_blocks(int64_t elements) {
  return {DType::kU8, {ceil_div(elements, formulas::Nf4Block::kElements), sizeof(formulas::Nf4Block)}};
}

Types FromNf4::infer(const InputTypes& in) const {
  in.expect(kBlocks, "the blocks", nf4_blocks(weight.shape.elements()));
  return {weight};
}

}  // namespace lockstep::ops
