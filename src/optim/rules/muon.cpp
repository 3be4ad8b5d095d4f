// Muon (Jordan et al. 2024) as PyTorch has it: momentum, whose matrix is then made nearly orthogonal. Tables, heads,
// gains and biases get AdamW.

#include <algorithm>
#include <cmath>
#include <utility>

#include "lockstep/nn/slicing.h"
#include "lockstep/ops/layout.h"
#include "lockstep/ops/linear.h"
#include "lockstep/ops/views.h"
#include "optim/adam_rule.h"

namespace lockstep::rules::muon {
namespace {

// A round of Newton and Schulz's iteration takes each singular value s to a s + b s^3 + c s^5.
constexpr int kRounds = 5;
constexpr double kLinear = 3.4445;
constexpr double kCubic = -4.775;
constexpr double kQuintic = 2.0315;
constexpr float kLeastNorm = 1e-7F;

/// factor * x, in the precision of the activations.
Value scaled(const Scope& scope, Value x, double factor) {
  return scope.emit(ops::Slice{0, x.shape()[1], scope.precision(), static_cast<float>(factor)}, x);
}

/// A matrix X that is kept as x = X / factor.
struct Shrunk {
  Value x;
  double factor = 1;
};

/// Runs the iteration on x [rows, columns], whose norm is at most 1.
///
/// A round is X = a X + (b A + c A A) X, with A = X X'. A matrix product can add a term but not scale it, so x is left
/// smaller than X by a factor a in each round, and the coefficients make up for that. A tall matrix takes A = X' X,
/// which is the smaller, and multiplies from the right. In f16, A A would soon underflow, so x is scaled back each
/// round.
Shrunk iterate(const Scope& scope, Value x) {
  const bool is_tall = x.shape()[0] > x.shape()[1];
  double shrinkage = 1;  // X / x
  for (int round = 0; round < kRounds; ++round) {
    if (round > 0 && x.dtype() == DType::kF16) x = scaled(scope, x, std::exchange(shrinkage, 1));
    const double square = shrinkage * shrinkage;
    const Value gram = is_tall ? nn::cast(scope, scope.emit(ops::LinearGradWeight{}, x, x), x.dtype())
                               : scope.emit(ops::Linear{}, x, x);
    const Value lower_term = scaled(scope, gram, kCubic / (kQuintic * square));
    const Value sum = scope.emit(ops::Linear{}, gram, gram, Value{}, lower_term);
    const Value factor = scaled(scope, sum, kQuintic * square * square / kLinear);
    x = is_tall ? scope.emit(ops::Linear{}, x, factor, Value{}, x) : scope.emit(ops::LinearGradInput{}, factor, x, x);
    shrinkage *= kLinear;
  }
  return {x, shrinkage};
}

/// The row counts of the matrices that a parameter holds. Any further axes count as columns.
std::vector<int64_t> parts_of(const State& parameter) {
  return parameter.traits.parts.empty() ? std::vector{parameter.type.shape[0]} : parameter.traits.parts;
}

/// Orthogonalises each part of the direction by itself. The result is in the precision of the activations.
Value orthogonalize(const Scope& scope, Value direction, const std::vector<int64_t>& parts) {
  const int64_t all_rows = direction.shape()[0];
  const int64_t columns = direction.shape().elements() / all_rows;
  const Value whole = scope.emit(ops::Reshape{{1, all_rows, columns}}, direction);
  Value joined;
  int64_t first = 0;
  // The result travels by an all-reduce, and ranks add nothing up in f16.
  const DType sent = scope.precision() == DType::kF16 ? DType::kF32 : scope.precision();
  for (const int64_t rows : parts) {
    const Value part = scope.emit(ops::Reshape{{rows, columns}}, nn::slice(scope, whole, first, rows));
    const Value norm = scope.emit(ops::Norm{}, part);
    const auto [x, factor] = iterate(scope, scope.emit(ops::Divide{kLeastNorm, scope.precision()}, part, norm));
    const double for_shape = std::sqrt(std::max(1.0, static_cast<double>(rows) / static_cast<double>(columns)));
    const ops::Slice place{
        .first = -first, .length = all_rows, .dtype = sent, .factor = static_cast<float>(factor * for_shape)};
    joined = scope.emit(place, scope.emit(ops::Reshape{{1, rows, columns}}, x), joined);
    first += rows;
  }
  return scope.emit(ops::Reshape{direction.shape()}, joined);
}

/// The multiply-adds of one round.
double cost_of_round(const State& parameter) {
  const int64_t columns = parameter.type.shape.elements() / parameter.type.shape[0];
  double cost = 0;
  for (const int64_t rows : parts_of(parameter)) {
    const auto shorter = static_cast<double>(std::min(rows, columns));
    cost += shorter * shorter * (shorter + 2 * static_cast<double>(std::max(rows, columns)));
  }
  return cost;
}

class Muon final : public UpdateRule {
 public:
  Muon(Keys& keys, const RuleContext& context)
      : UpdateRule(keys, {0.02 / context.defaults.rate_divisor, "0.02", 0.01}),
        momentum_{static_cast<float>(read_momentum(keys, 0.95)), read_nesterov(keys, true)} {
    const Usual adam = usual_adam_rate(context, weight_decay);
    const double rate =
        keys.real({"adamw_learning_rate",
                   "The peak rate of the tables, heads, gains and biases, which [AdamW updates](optimizers.md#muon)",
                   adam.learning_rate_text},
                  adam.learning_rate);
    fallback = {"adamw",
                std::make_shared<AdamRule>(rate, weight_decay, read_adam_moments(keys, usual_adam_moments(context)))};
  }

  std::vector<std::string> slots() const override { return {"momentum"}; }
  bool is_elementwise() const override { return false; }
  bool suits(const State& parameter) const override {
    return parameter.role == Role::kWeight && !parameter.traits.is_head;
  }

  void apply(const ParameterUpdate& update) const override {
    update.divided_work->push_back(
        {.scope = update.scope,
         .cost = cost_of_round(update.parameter),
         .prepare =
             [update, op = momentum_] {
               return update.whole(update.emit_in_f32(op, update.gradient, update.control, update.slots[0]));
             },
         .compute = [parts = parts_of(update.parameter)](
                        const Scope& scope, Value direction) { return orthogonalize(scope, direction, parts); },
         .finish =
             [update](Value direction) {
               update.emit_in_f32(ops::Descend{update.weight_decay}, update.weight, update.working,
                                  update.own_share(direction), update.learning_rate, update.control);
             }});
  }

 private:
  ops::MomentumDirection momentum_;
};

}  // namespace

RuleType type() { return RuleType::of<Muon>("muon"); }

}  // namespace lockstep::rules::muon
