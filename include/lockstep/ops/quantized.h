#pragma once

#include "lockstep/formulas/nf4.h"
#include "lockstep/graph/op.h"

namespace lockstep::ops {

/// The type in which so many weights are stored as formulas::Nf4Block.
TensorType nf4_blocks(int64_t elements);

/// Unpacks nf4_blocks() into a tensor of the type `weight`. It has no gradient.
struct FromNf4 {
  static constexpr std::string_view kName = "from_nf4";
  enum Input { kBlocks, kInputs };
  enum Output { kWeight };

  TensorType weight;

  Types infer(const InputTypes& in) const;
};

}  // namespace lockstep::ops
