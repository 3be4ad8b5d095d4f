#include "lockstep/plan/taps.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "lockstep/core/error.h"
#include "lockstep/core/globs.h"

namespace lockstep {

Value output_of_layer(const Graph& graph, const std::string& layer) {
  std::optional<Value> output;
  std::vector<std::string> outermost_layers;
  for (const Node& node : graph.nodes) {
    if (node.inputs.empty() || node.path == "loss") continue;
    if (node.path == layer || node.path.starts_with(layer + ".")) output = node.outputs.front();
    const std::string outermost = node.path.substr(0, node.path.find('.'));
    if (std::ranges::count(outermost_layers, outermost) == 0) outermost_layers.push_back(outermost);
  }
  if (!output) {
    refuse("the model has no layer \"{}\"; it has {}, and those within them, which `lockstep plan` lists", layer,
           fmt::join(outermost_layers, ", "));
  }
  return *output;
}

DumpedValues::DumpedValues(const Graph& forward, const std::vector<std::string>& globs) {
  for (const Node& node : forward.nodes) {
    if (!node.has_kernel() || node.path == "loss" || !is_floating(node.outputs.front().dtype())) continue;
    if (is_chosen(globs, node.path)) activations_[node.path] = node.outputs.front();
  }
  for (const auto& activation : activations_) gradients_.push_back(activation.second);
}

std::vector<Value> DumpedValues::list(std::vector<std::string>& names) const {
  std::vector<Value> values;
  auto gradient = gradients_.begin();
  for (const auto& [layer, activation] : activations_) {
    names.push_back(std::string(kDumpedActivation) + layer);
    values.push_back(activation);
    if (const Value own = *gradient++) {
      names.push_back("activation_gradient/" + layer);
      values.push_back(own);
    }
  }
  return values;
}

}  // namespace lockstep
