#pragma once

#include "lockstep/core/portable.h"

/// Formulas that all backends share. V is a float or a vector of floats, and Math has its exp() and sqrt().
namespace lockstep::formulas {

/// ReLU keeps a NaN, so that a diverged step is noticed.
template <class V>
KERNEL_FN V relu(V x) {
  return x < 0.0F ? V{} : x;
}

template <class Math, class V>
KERNEL_FN V sigmoid(V x) {
  return 1.0F / (1.0F + Math::exp(-x));
}

template <class Math, class V>
KERNEL_FN V silu(V x) {
  return x * sigmoid<Math>(x);
}

template <class Math, class V>
KERNEL_FN V silu_slope(V x) {
  const V gate = sigmoid<Math>(x);
  return gate + x * gate * (1.0F - gate);
}

/// Near zero the form with exp() would cancel its own digits, so a series serves there.
template <class Math, class V>
KERNEL_FN V hyperbolic_tangent(V x) {
  const V square = x * x;
  const V series = x + x * square * (-1.0F / 3 + square * (2.0F / 15 - square * (17.0F / 315)));
  return square < 0.04F ? series : 2.0F * sigmoid<Math>(2.0F * x) - 1.0F;
}

template <class Math, class V>
KERNEL_FN V soft_cap(V x, float cap) {
  return cap * hyperbolic_tangent<Math>(x * (1 / cap));
}

template <class Math, class V>
KERNEL_FN V soft_cap_slope(V x, float cap) {
  const V gate = sigmoid<Math>(x * (2 / cap));
  return 4.0F * gate * (1.0F - gate);
}

// (1 + tanh(u)) / 2 is sigmoid(2 u), which needs one exp(). These are the coefficients of 2 u.
constexpr float kGeluLinear = 1.5957691216057308F;
constexpr float kGeluCubic = kGeluLinear * 0.044715F;

template <class Math, class V>
KERNEL_FN V gelu_gate(V x) {
  return sigmoid<Math>(x * (kGeluLinear + kGeluCubic * x * x));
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

/// The gate of a gated linear unit.
template <class Math, class V>
KERNEL_FN V silu_or_gelu(V x, bool is_gelu) {
  return is_gelu ? gelu<Math>(x) : silu<Math>(x);
}

template <class Math, class V>
KERNEL_FN V silu_or_gelu_slope(V x, bool is_gelu) {
  return is_gelu ? gelu_slope<Math>(x) : silu_slope<Math>(x);
}

/// The standard normal distribution function within 1e-7 (Abramowitz and Stegun 26.2.17), given the density at x.
template <class V>
KERNEL_FN V normal_distribution(V x, V density) {
  const V t = 1.0F / (1.0F + 0.2316419F * (x < 0.0F ? -x : x));
  const V tail =
      density * t * (0.319381530F + t * (-0.356563782F + t * (1.781477937F + t * (-1.821255978F + t * 1.330274429F))));
  return x < 0.0F ? tail : 1.0F - tail;
}

template <class Math, class V>
KERNEL_FN V normal_density(V x) {
  return 0.3989422804F * Math::exp(-0.5F * x * x);
}

template <class Math, class V>
KERNEL_FN V exact_gelu(V x) {
  return x * normal_distribution(x, normal_density<Math>(x));
}

template <class Math, class V>
KERNEL_FN V exact_gelu_slope(V x) {
  const V density = normal_density<Math>(x);
  return normal_distribution(x, density) + x * density;
}

}  // namespace lockstep::formulas
