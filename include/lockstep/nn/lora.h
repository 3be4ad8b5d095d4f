#pragma once

#include "lockstep/nn/layers.h"

/// LoRA, which linear() adds where the builder's policy asks for it.
namespace lockstep::nn {

/// The rows of a linear layer that have one pair of adapters.
struct AdaptedPart {
  Scope scope;
  int index = 0;
  int64_t first_row = 0;
  int64_t rows = 0;
};

/// The parts of the linear layer at `scope` that the policy gives adapters.
std::vector<AdaptedPart> adapted_parts(const Scope& scope, const Linear& layer);

/// Adds one part's term to y, which is the layer's own product with x.
Value add_low_rank(const Scope& scope, const AdaptedPart& part, Value x, Value y);

/// Refuses a target that matches no linear layer, and a model that has none to adapt.
void check_lora_targets(const ParameterPolicy& policy, const StateTable& states);

}  // namespace lockstep::nn
