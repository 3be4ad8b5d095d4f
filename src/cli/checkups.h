#pragma once

#include <string>
#include <vector>

#include "lockstep/train/session.h"

/// The tests of `lockstep doctor`. Each is collective.
namespace lockstep::cli {

struct Finding {
  std::string text;
  bool passed = true;
};

/// This rank's device against the fp64 reference, in the cases whose names start with one of `prefixes`.
Finding check_ops(const Machine& machine, DType precision, const std::vector<std::string>& prefixes);

/// The losses of a few steps against those of the CPU backend.
Finding check_training(const Machine& machine, const Config& config);

/// The sum, and the time that it takes.
Finding check_all_reduce(const Machine& machine);

}  // namespace lockstep::cli
