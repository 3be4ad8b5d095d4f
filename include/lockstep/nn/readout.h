#pragma once

#include "lockstep/graph/scope.h"
#include "lockstep/ops/linear.h"

namespace lockstep::nn {

/// How a model of text ends. Its last layer is left to the caller, who may run it on a few tokens at a time.
struct Readout {
  /// [..., C] -> [..., V], where V is the vocabulary rounded up to what kernels like.
  Value logits(const Scope& model, Value tokens) const {
    return (model / "head").emit(ops::Linear{}, tokens, weight, bias);
  }
  Value logits(const Scope& model) const { return logits(model, x); }

  Value x;  ///< [N, T, C]
  Value weight;
  Value bias;  ///< Optional.
};

}  // namespace lockstep::nn
