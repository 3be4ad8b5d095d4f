#pragma once

#include "lockstep/graph/scope.h"

/// The uses of ops::Slice, each under its own name. Slicing and padding work along axis 1, which holds a sample's
/// tokens.
namespace lockstep::nn {

Value cast(const Scope& scope, Value x, DType dtype);
Value scale(const Scope& scope, Value x, double factor);

/// x [N, T, ...] -> [N, length, ...]: the tokens from `first` on, converted to `dtype` if one is given.
Value slice(const Scope& scope, Value x, int64_t first, int64_t length, DType dtype = DType::kAbsent);

/// x [N, T, ...] -> [N, length, ...]: `before` zeros, then x, then zeros.
Value pad(const Scope& scope, Value x, int64_t before, int64_t length);

/// Adds `part` to the tokens of `whole` from `first` on. The result has the type of `whole`.
Value add_at(const Scope& scope, Value whole, int64_t first, Value part);

/// [N, A, C] and [N, B, C] -> [N, A + B, C]
Value join_tokens(const Scope& scope, Value front, Value back);

/// Joins tensors along their last axis, in the precision of the activations.
Value concatenate(const Scope& scope, std::initializer_list<Value> parts);

}  // namespace lockstep::nn
