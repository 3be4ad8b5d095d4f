#pragma once

#include "lockstep/core/portable.h"

/// Formulas that all backends share. V is a float or a vector of floats, and Math has its exp() and sqrt().
namespace lockstep::kernels {

/// Keeps a NaN, so that a diverged step is noticed.
template <class V>
KERNEL_FN V relu(V x) {
  return x < 0.0F ? V{} : x;
}

// (1 + tanh(u)) / 2 is sigmoid(2 u), which needs one exp(). These are the coefficients of 2 u.
constexpr float kGeluLinear = 1.5957691216057308F;
constexpr float kGeluCubic = kGeluLinear * 0.044715F;

template <class Math, class V>
KERNEL_FN V gelu_gate(V x) {
  return 1.0F / (1.0F + Math::exp(-x * (kGeluLinear + kGeluCubic * x * x)));
}

template <class Math, class V>
KERNEL_FN V gelu(V x) {
  return x * gelu_gate<Math>(x);
}

template <class Math, class V>
KERNEL_FN V gelu_slope(V x) {
  const V gate = gelu_gate<Math>(x);
  return gate + x * gate * (1.0F - gate) * (kGeluLinear + 3 * kGeluCubic * x * x);
}

}  // namespace lockstep::kernels
