#pragma once

#include "lockstep/nn/layers.h"

namespace lockstep::models {

/// The deviation with which a Transformer's weights start.
constexpr double kDeviation = 0.02;

struct Transformer {
  int64_t layers = 0;
  int64_t heads = 0;
  int64_t feed_forward = 0;
  double dropout = 0;
  double attention_dropout = 0;
  bool causal = false;
  bool exact_gelu = false;
  double norm_epsilon = 1e-5;
};

/// [N, T, C] -> [N, T, C]: blocks with a layer norm before each branch, and a last norm.
Value transformer(const Scope& scope, Value x, const Transformer& options);

/// Adds a learned vector for each place to x [N, T, C].
Value add_positions(const Scope& scope, Value x);

}  // namespace lockstep::models
