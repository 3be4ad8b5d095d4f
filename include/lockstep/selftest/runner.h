#pragma once

#include <string>
#include <vector>

#include "lockstep/compile/program.h"
#include "lockstep/selftest/cases.h"

/// Runs examples as training would: differentiated, pruned, fused, planned and verified.
namespace lockstep::selftest {

/// A tensor's worst element: the one that uses the most of its allowance.
struct Deviation {
  std::string tensor;
  int64_t element = 0;
  double expected = 0;
  double actual = 0;
  double share_of_allowance = 0;

  bool acceptable() const { return share_of_allowance <= 1; }
};

/// "dx[17] is 0.5, expected 0.25 (3.1 times the allowed error)"
std::string to_string(const Deviation& deviation);

/// The program's results are the example's outputs, then its variables' gradients.
Program compile(const Example& example, const Target& target);

/// What evaluate_with_gradients() gives, but from the backend, and with dead memory poisoned.
Tensors execute(Backend& backend, const Example& example, const Tensors& inputs);

/// Runs a case under every Placement that bears on its kernels, and returns the worst deviation of each output and each
/// gradient. The backend must be the only rank of its job, where an all-reduce changes nothing.
std::vector<Deviation> check(Backend& backend, const Case& test_case, DType precision);

}  // namespace lockstep::selftest
