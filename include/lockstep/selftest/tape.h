#pragma once

#include <array>
#include <cmath>
#include <deque>
#include <numbers>
#include <vector>

/// Reverse-mode differentiation of scalars, so that a reference op is written once and has no backward code.
namespace lockstep::selftest {

class Tape;

/// A double, and its place on a tape unless it is a constant.
struct Real {
  Real(double constant = 0) : value(constant) {}  // NOLINT(google-explicit-constructor): formulas mix the two.

  double value;
  Tape* tape = nullptr;
  int index = -1;
};

class Tape {
 public:
  Real variable(double value) { return append(value, {}); }

  /// A result with its partial derivatives. It is a constant if its operands are.
  static Real record(double value, const Real& a, double by_a, const Real& b = {}, double by_b = 0) {
    Tape* tape = a.tape != nullptr ? a.tape : b.tape;
    return tape == nullptr ? Real(value) : tape->append(value, {{a.index, b.index}, {by_a, by_b}});
  }

  /// The derivative of `result` with respect to everything on the tape, by index.
  std::vector<double> derivatives(const Real& result) const;

 private:
  struct Step {
    std::array<int, 2> operands{-1, -1};
    std::array<double, 2> partials{};
  };

  Real append(double value, const Step& step);

  std::deque<Step> steps_;
};

inline Real operator+(const Real& a, const Real& b) { return Tape::record(a.value + b.value, a, 1, b, 1); }
inline Real operator-(const Real& a, const Real& b) { return Tape::record(a.value - b.value, a, 1, b, -1); }
inline Real operator*(const Real& a, const Real& b) { return Tape::record(a.value * b.value, a, b.value, b, a.value); }
inline Real operator/(const Real& a, const Real& b) {
  return Tape::record(a.value / b.value, a, 1 / b.value, b, -a.value / (b.value * b.value));
}
inline Real& operator+=(Real& a, const Real& b) { return a = a + b; }

inline Real exp(const Real& x) { return Tape::record(std::exp(x.value), x, std::exp(x.value)); }
inline Real ln(const Real& x) { return Tape::record(std::log(x.value), x, 1 / x.value); }
inline Real sqrt(const Real& x) { return Tape::record(std::sqrt(x.value), x, 0.5 / std::sqrt(x.value)); }
inline Real erf(const Real& x) {
  return Tape::record(std::erf(x.value), x, 2 * std::numbers::inv_sqrtpi * std::exp(-x.value * x.value));
}
inline Real tanh(const Real& x) { return Tape::record(std::tanh(x.value), x, std::pow(std::cosh(x.value), -2)); }

}  // namespace lockstep::selftest
