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
  double share_of_allowance = 0;  ///< The worst element's error over its tolerance. Infinite if there were no results.
  bool device_lost = false;       ///< The device has faulted or hung, and only a new process can use it again.
};

/// Runs a case on this rank's device, and compares it with the fp64 reference. An exception counts as a failure.
CaseOutcome run_case(Backend& backend, const selftest::Case& test_case, DType precision);

struct Finding {
  std::string text;
  bool passed = true;
};

/// Collective. Trains a few steps, and compares the losses with the CPU backend's.
Finding check_training(const Machine& machine, const Config& config);

/// Collective. Checks and times one collective on `bytes` of this type.
Finding check_collective(const Machine& machine, ops::Collective collective, DType dtype, int64_t bytes);

}  // namespace lockstep::cli
