#pragma once

#include <string>
#include <vector>

#include "lockstep/core/globs.h"
#include "lockstep/core/tensor_type.h"
#include "lockstep/graph/sharding.h"

namespace lockstep {

/// Decides whether each parameter trains, and how it is stored. Models declare parameters, and never see the policy.
struct ParameterPolicy {
  static ParameterPolicy for_inference() { return {.frozen = {"*"}}; }

  bool trains(const std::string& parameter) const { return !is_chosen(frozen, parameter); }
  /// A parameter that trains has an f32 master, in which small updates add up. Any other is stored only in the type
  /// that its layer computes with.
  DType stored_type(const std::string& parameter, DType computed) const {
    return trains(parameter) && keeps_masters ? DType::kF32 : computed;
  }
  /// The part of a matrix that this rank holds.
  Share share_of(const std::string& matrix) const {
    return sharding.level == Sharding::Level::kWeights || trains(matrix) ? sharding.share_of(rank) : Share{};
  }

  std::vector<std::string> frozen;  ///< Globs of the parameters that do not train.
  bool keeps_masters = true;        ///< If not, updates are rounded stochastically into the bf16 weights.
  Sharding sharding;
  int rank = 0;
};

}  // namespace lockstep
