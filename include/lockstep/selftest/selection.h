#pragma once

#include <set>
#include <string>
#include <vector>

#include "lockstep/selftest/cases.h"

/// The cases that bear on a job.
namespace lockstep::selftest {

/// A set of ops with their precisions, such as "layer_norm in bf16". An op is in bf16 if any of its tensors is.
using Kernels = std::set<std::string>;

Kernels kernels_of(const Graphs& graphs);

struct Selected {
  const Case* test_case;
  DType precision;
  Kernels kernels;  ///< The kernels for which the case was selected.
};

/// Every case that tests one of the kernels, in each precision in which it does.
std::vector<Selected> select_cases(const Kernels& kernels, const Target& target);

}  // namespace lockstep::selftest
