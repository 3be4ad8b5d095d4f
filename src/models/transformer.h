#pragma once

#include "lockstep/nn/attention.h"
#include "models/parts.h"

namespace lockstep::models {

struct Transformer {
  enum class Activation : std::uint8_t { kGelu, kExactGelu, kSwiGlu };

  int64_t layers = 0;
  nn::Attention attention;
  int64_t feed_forward = 0;
  Activation activation = Activation::kGelu;
  bool biases = true;  ///< Without them, the norms are RMSNorm.
  double dropout = 0;
  double norm_epsilon = 1e-5;
};

/// [N, T, C] -> [N, T, C]: blocks with a norm before each branch, and a last norm.
Value transformer(const Scope& scope, Value x, const Transformer& options);

}  // namespace lockstep::models
