#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/core/globs.h"
#include "lockstep/core/tensor_type.h"
#include "lockstep/graph/sharding.h"

namespace lockstep {

/// Low-rank adapters (Hu et al. 2021): a linear layer computes W x + scale() B A dropout(x).
struct Lora {
  float scale() const { return static_cast<float>(alpha / static_cast<double>(rank)); }

  int64_t rank = 0;
  double alpha = 0;
  double dropout = 0;
  std::vector<std::string> targets;  ///< Globs of layers, or of their parts. Empty: the linear layers of all blocks.
  /// By a glob of fused layers: the names of their parts, each of which gets adapters of its own.
  std::map<std::string, std::vector<std::string>> parts;
};

/// Decides whether each parameter trains, and how it is stored. Models declare parameters, and never see the policy.
struct ParameterPolicy {
  ParameterPolicy for_inference() const {
    ParameterPolicy policy = *this;
    policy.is_for_inference = true;
    return policy;
  }

  /// Whether training changes the parameter, in this job or in the one that has made the model.
  bool is_learned(const std::string& parameter) const { return !is_chosen(frozen, parameter); }
  bool trains(const std::string& parameter) const { return !is_for_inference && is_learned(parameter); }
  /// A parameter that trains has an f32 master, in which small updates add up. Any other is stored only in the type
  /// that its layer computes with.
  DType stored_type(const std::string& parameter, DType computed) const {
    return trains(parameter) && keeps_masters ? DType::kF32 : computed;
  }
  /// The part of a matrix that this rank holds.
  Share share_of(const std::string& matrix) const {
    return sharding.level == Sharding::Level::kWeights || trains(matrix) ? sharding.share_of(rank) : Share{};
  }

  // What the config's `model` section decides.
  std::vector<std::string> frozen;  ///< Globs of the parameters that do not train.
  std::optional<Lora> lora;
  bool quantizes = false;  ///< The frozen weights of the blocks' linear layers are stored in NF4.
  bool has_base = false;   ///< Checkpoints leave the frozen parameters to the pretrained model.

  // What the job decides.
  bool is_for_inference = false;
  bool keeps_masters = true;  ///< If not, updates are rounded stochastically into the bf16 weights.
  Sharding sharding;
  int rank = 0;
};

}  // namespace lockstep
