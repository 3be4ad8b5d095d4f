#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/graph/graph.h"

/// Values from within a model that a user has asked to see.
namespace lockstep {

/// The last value that a layer or one of its sublayers computes. Refuses an unknown layer name.
Value output_of_layer(const Graph& graph, const std::string& layer);

/// The prefixes of the names of dumped tensors.
constexpr std::string_view kDumpedActivation = "activation/";

/// The outputs of the layers that --dump chooses, and their gradients.
class DumpedValues {
 public:
  DumpedValues(const Graph& forward, const std::vector<std::string>& globs);

  /// For differentiate(), which replaces each of these values by its gradient.
  std::span<Value> watched() { return gradients_; }
  /// Returns the values, and appends their names in the same order.
  std::vector<Value> list(std::vector<std::string>& names) const;

 private:
  std::map<std::string, Value> activations_;  // By layer.
  std::vector<Value> gradients_;
};

}  // namespace lockstep
