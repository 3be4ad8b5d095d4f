#pragma once

#include <cmath>

#include "lockstep/core/integer.h"
#include "lockstep/core/portable.h"

/// The update rules, shared by all backends. Compile them without floating-point contraction: a fused multiply-add on
/// one host and not on another would let replicas drift apart.
namespace lockstep::formulas {

/// Decides how much to clip, or to skip the step. `squares` is the sum of the squared gradients, and Op is
/// ops::PrepareUpdate. `loss_scale` may be null.
template <class Op>
KERNEL_FN void decide_update(float clip_norm, double squares, float loss, float summed_count, const float* loss_scale,
                             float* control, int64_t* counters) {
  const double count = ::fmaxf(summed_count, 1) * static_cast<double>(loss_scale != nullptr ? *loss_scale : 1);
  const double norm = ::sqrt(squares) / count;
  const double clip = clip_norm > 0 ? ::fmin(clip_norm / (norm + 1e-6), 1.0) : 1.0;
  const bool taken = ::fabs(norm + loss) < HUGE_VAL;
  control[Op::kGradientNorm] = static_cast<float>(norm);
  control[Op::kGradientFactor] = static_cast<float>(clip / count);
  control[Op::kTaken] = taken ? 1 : 0;
  counters[Op::kUpdates] += taken ? 1 : 0;
  counters[Op::kSkipsInARow] = taken ? 0 : counters[Op::kSkipsInARow] + 1;
}

/// Raises to a power by repeated squaring, because libm's pow() need not give the same bits everywhere.
KERNEL_FN double integer_power(double base, int64_t exponent) {
  double power = 1;
  for (; exponent > 0; exponent /= 2, base *= base) {
    if (exponent % 2 == 1) power *= base;
  }
  return power;
}

/// The number of this update, from 1, for state that began after `start` updates. `start` may be null.
template <class Op>
KERNEL_FN int64_t step_number(const int64_t* counters, const int64_t* start) {
  return counters[Op::kUpdates] - (start != nullptr ? *start : 0);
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

/// See ops::AdamDirection. An Adam step with a rate of -1 adds its direction to what it is given.
template <class Math>
class AdamDirectionStep {
 public:
  template <class Options>
  KERNEL_FN AdamDirectionStep(const Options& options, float gradient_factor, int64_t step)
      : adam_(options.adam, -1, gradient_factor, step), weight_decay_(options.weight_decay) {}

  template <class V>
  KERNEL_FN V operator()(V weight, V& moment1, V& moment2, V summed_gradient) const {
    V direction = weight * weight_decay_;
    adam_(direction, moment1, moment2, summed_gradient);
    return direction;
  }

 private:
  AdamStep<Math> adam_;
  float weight_decay_;
};

/// See ops::MomentumDirection.
struct MomentumStep {
  float gradient_factor;
  float momentum;
  bool nesterov;

  template <class V>
  KERNEL_FN V operator()(V& mean, V summed_gradient) const {
    const V share = summed_gradient * gradient_factor * (1 - momentum);
    mean = mean * momentum + share;
    return nesterov ? mean * momentum + share : mean;
  }
};

/// See ops::Descend.
class DescentStep {
 public:
  KERNEL_FN DescentStep(float learning_rate, float weight_decay, const float* weight_norm, const float* direction_norm)
      : shrink_(1 - learning_rate * weight_decay),
        size_(weight_norm != nullptr && *weight_norm > 0 && *direction_norm > 0
                  ? learning_rate * (*weight_norm / *direction_norm)
                  : learning_rate) {}

  template <class V>
  KERNEL_FN V operator()(V weight, V direction) const {
    return weight * shrink_ - direction * size_;
  }

 private:
  float shrink_;
  float size_;
};

/// See ops::MovingAverage.
class AverageStep {
 public:
  KERNEL_FN AverageStep(float rate, const float* begun) : rate_(rate), copies_(begun != nullptr && *begun == 0) {}

  template <class V>
  KERNEL_FN V operator()(V average, V x) const {
    return copies_ ? x : average + (x - average) * rate_;
  }

 private:
  float rate_;
  bool copies_;
};

/// A weight's direction is its gradient / sqrt(row's moment * column's moment / the mean of the rows' moments).
class AdafactorStep {
 public:
  /// Sums over the rows of a matrix.
  struct Totals {
    double row_moments = 0;
    double weights = 0;     ///< The sum of the squared weights.
    double directions = 0;  ///< gradient^2 / (row's moment * column's moment)
  };

  /// weight = weight * shrink - gradient / sqrt(column's moment) * of_row(row's moment)
  struct Scales {
    KERNEL_FN float of_row(float moment) const { return static_cast<float>(step / ::sqrt(double{moment})); }

    double step;
    float shrink;
  };

  /// A moment moves a share step^-0.8 of the way. Newton's method finds the fifth root, for the same bits everywhere.
  KERNEL_FN explicit AdafactorStep(int64_t step) {
    const auto count = static_cast<double>(step);
    double root = 1;
    while (integer_power(root, 5) < count) root *= 2;
    for (int round = 0; round < 10; ++round) root = (4 * root + count / integer_power(root, 4)) / 5;
    rate_ = root / count;
  }

  /// Moves a moment towards the mean of `count` squared gradients.
  KERNEL_FN void move(float& moment, double squares, int64_t count) const {
    moment = static_cast<float>(moment + (squares / static_cast<double>(count) + 1e-30 - moment) * rate_);
  }

  /// The direction's root mean square is clipped at 1, and the weights' root mean square counts as at least 0.001.
  static KERNEL_FN Scales scales(const Totals& totals, int64_t rows, int64_t columns, float learning_rate,
                                 float weight_decay) {
    const auto elements = static_cast<double>(rows * columns);
    const double mean_moment = totals.row_moments / static_cast<double>(rows);
    const double direction = ::sqrt(totals.directions * mean_moment / elements);
    const double weight = ::sqrt(totals.weights / elements);
    const double rate = learning_rate * (weight > 1e-3 ? weight : 1e-3);
    return {rate * ::sqrt(mean_moment) / (direction > 1 ? direction : 1), static_cast<float>(1 - rate * weight_decay)};
  }

 private:
  double rate_;
};

}  // namespace lockstep::formulas
