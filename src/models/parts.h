#pragma once

#include "lockstep/nn/layers.h"

/// What every family of Transformers has.
namespace lockstep::models {

/// The deviation with which a Transformer's weights start.
constexpr double kDeviation = 0.02;

/// Adds to x [N, T, C] a learned vector for each token's place, i32[N, T], which is below `place_count`.
Value add_positions(const Scope& scope, Value x, Value places, int64_t place_count);

inline Scope block_of(const Scope& scope, int64_t layer) { return scope / ("block" + std::to_string(layer)); }

/// A row for each token of the vocabulary, and rows of padding.
Value token_table(const Scope& scope, Role role, int64_t vocabulary, int64_t width);

}  // namespace lockstep::models
