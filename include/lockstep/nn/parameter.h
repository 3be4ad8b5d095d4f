#pragma once

#include <optional>

#include "lockstep/graph/scope.h"

namespace lockstep::nn {

struct Parameter {
  Role role = Role::kWeight;
  Shape shape;
  Init init;
  std::optional<Shape> storage_shape;  ///< Larger than `shape` where kernels want padding.
  bool in_f32 = false;                 ///< Whatever its role.
  Traits traits;
  bool may_be_quantized = false;
};

/// The parameter named by the scope's path. Weights and embeddings come in the precision of the activations, gains and
/// biases in f32. To share a parameter, use the value again or ask for the same path. Outside training it is the
/// moving average, if the job keeps one.
Value parameter(const Scope& scope, const Parameter& parameter);

}  // namespace lockstep::nn
