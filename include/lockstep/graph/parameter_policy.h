#pragma once

#include <string>
#include <vector>

#include "lockstep/core/globs.h"
#include "lockstep/core/tensor_type.h"

namespace lockstep {

/// Decides whether each parameter trains, and how it is stored. Models declare parameters, and never see the policy.
class ParameterPolicy {
 public:
  /// Every parameter trains, except those that match the `frozen` globs.
  explicit ParameterPolicy(std::vector<std::string> frozen = {}) : frozen_(std::move(frozen)) {}
  static ParameterPolicy for_inference() { return ParameterPolicy({"*"}); }

  bool trains(const std::string& parameter) const { return !is_chosen(frozen_, parameter); }
  /// A parameter that trains has an f32 master, in which small updates add up. Any other is stored only in the type
  /// that its layer computes with.
  DType stored_type(const std::string& parameter, DType computed) const {
    return trains(parameter) ? DType::kF32 : computed;
  }

 private:
  std::vector<std::string> frozen_;
};

}  // namespace lockstep
