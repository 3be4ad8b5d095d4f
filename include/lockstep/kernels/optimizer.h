#pragma once

#include "lockstep/core/integer.h"
#include "lockstep/core/portable.h"

/// The update rules, shared by all backends. Compile them without floating-point contraction: a fused multiply-add on
/// one host and not on another would let replicas drift apart.
namespace lockstep::kernels {

/// By squaring, since libm's pow() need not give the same bits everywhere.
KERNEL_FN double integer_power(double base, int64_t exponent) {
  double power = 1;
  for (; exponent > 0; exponent /= 2, base *= base) {
    if (exponent % 2 == 1) power *= base;
  }
  return power;
}

struct SgdStep {
  float learning_rate;
  float gradient_factor;
  float weight_decay;
  float momentum;
  bool nesterov;

  template <class V>
  KERNEL_FN void operator()(V& weight, V& velocity, V summed_gradient) const {
    const V gradient = summed_gradient * gradient_factor + weight * weight_decay;
    velocity = velocity * momentum + gradient;
    weight -= learning_rate * (nesterov ? gradient + velocity * momentum : velocity);
  }
};

template <class Math>
class AdamStep {
 public:
  /// `options` has the attributes of ops::Adam. Steps count from 1.
  template <class Options>
  KERNEL_FN AdamStep(const Options& options, float learning_rate, float gradient_factor, int64_t step)
      : gradient_factor_(gradient_factor),
        coupled_decay_(options.decoupled_decay ? 0 : options.weight_decay),
        shrink_(options.decoupled_decay ? 1 - learning_rate * options.weight_decay : 1),
        rate1_(static_cast<float>(1 - options.beta1)),
        rate2_(static_cast<float>(1 - options.beta2)),
        step_size_(static_cast<float>(learning_rate / (1 - integer_power(options.beta1, step)))),
        correction2_(static_cast<float>(1 / (1 - integer_power(options.beta2, step)))),
        epsilon_(options.epsilon) {}

  template <class V>
  KERNEL_FN void operator()(V& weight, V& moment1, V& moment2, V summed_gradient) const {
    const V gradient = summed_gradient * gradient_factor_ + weight * coupled_decay_;
    moment1 += (gradient - moment1) * rate1_;
    moment2 += (gradient * gradient - moment2) * rate2_;
    weight = weight * shrink_ - step_size_ * moment1 / (Math::sqrt(moment2 * correction2_) + epsilon_);
  }

 private:
  float gradient_factor_;
  float coupled_decay_;
  float shrink_;
  float rate1_;
  float rate2_;
  float step_size_;
  float correction2_;
  float epsilon_;
};

}  // namespace lockstep::kernels
