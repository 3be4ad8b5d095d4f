#pragma once

#include <string>
#include <vector>

#include "lockstep/ops/reduction.h"
#include "lockstep/replica/machine.h"
#include "lockstep/selftest/cases.h"

/// The tests of `lockstep doctor`.
namespace lockstep::cli {

struct CaseOutcome {
  std::string failure;            ///< Empty if the case has passed.
  double share_of_allowance = 0;  ///< Of the worst element. Infinite where an error left no results.
  bool device_lost = false;       ///< It has faulted or hangs, and only a new process can use it again.
};

/// This rank's device against the fp64 reference. An error is a failure like any other.
CaseOutcome run_case(Backend& backend, const selftest::Case& test_case, DType precision);

struct Finding {
  std::string text;
  bool passed = true;
};

/// Collective. The losses of a few steps against those of the CPU backend.
Finding check_training(const Machine& machine, const Config& config);

/// Collective. The result of one collective on `bytes` of this type, and the time that it takes.
Finding check_collective(const Machine& machine, ops::Collective collective, DType dtype, int64_t bytes);

}  // namespace lockstep::cli
