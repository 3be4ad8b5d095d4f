#pragma once

#include "lockstep/nn/attention.h"
#include "lockstep/nn/layers.h"

namespace lockstep::models {

/// The deviation with which a Transformer's weights start.
constexpr double kDeviation = 0.02;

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

/// Adds to x [N, T, C] a learned vector for each token's place, i32[N, T], which is below `place_count`.
Value add_positions(const Scope& scope, Value x, Value places, int64_t place_count);

inline Scope block_of(const Scope& scope, int64_t layer) { return scope / ("block" + std::to_string(layer)); }

/// A row for each token of the vocabulary, and rows of padding.
Value token_table(const Scope& scope, Role role, int64_t vocabulary, int64_t width);

}  // namespace lockstep::models
