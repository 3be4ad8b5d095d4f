#pragma once

#include "lockstep/graph/scope.h"
#include "lockstep/ops/elementwise.h"
#include "lockstep/ops/linear.h"

namespace lockstep::nn {

/// A text model's last hidden states and its output layer. The caller applies that layer, to a few tokens at a time if
/// it wants.
struct Readout {
  /// [..., C] -> [..., V], where V is the vocabulary rounded up to what kernels like.
  Value logits(const Scope& model, Value tokens) const {
    const Scope head = model / "head";
    const Value products = head.emit(ops::Linear{}, tokens, weight, bias);
    return cap > 0 ? head.emit(ops::SoftCap{cap}, products) : products;
  }
  Value logits(const Scope& model) const { return logits(model, x); }

  Value x;  ///< [N, T, C]
  Value weight;
  Value bias;     ///< Optional.
  float cap = 0;  ///< If not 0, ops::SoftCap keeps the logits within it.
};

}  // namespace lockstep::nn
