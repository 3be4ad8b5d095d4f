#include "lockstep/compile/differentiate.h"

#include <algorithm>

#include "lockstep/core/error.h"
#include "lockstep/graph/backward.h"
#include "lockstep/ops/elementwise.h"
#include "lockstep/ops/views.h"

namespace lockstep {
namespace {

/// For each value id, whether a gradient can flow from it to a source.
std::vector<bool> find_dependents(const Graph& graph, std::span<const Value> sources) {
  std::vector<bool> depends(graph.value_count);
  for (const Value& source : sources) depends[source.id] = true;
  for (const Node& node : graph.nodes) {
    if (node.op.as<ops::StopGradient>() != nullptr) continue;
    if (std::ranges::none_of(node.inputs, [&](const Value& input) { return input && depends[input.id]; })) continue;
    for (const Value& output : node.outputs) {
      if (is_floating(output.dtype())) depends[output.id] = true;
    }
  }
  return depends;
}

}  // namespace

std::vector<std::vector<Value>> differentiate(Graph& graph, std::span<const GradientSeed> seeds,
                                              std::span<const Value> sources) {
  const std::vector<bool> depends = find_dependents(graph, sources);
  std::vector<bool> is_source(graph.value_count);
  for (const Value& source : sources) is_source[source.id] = true;

  // By forward value id. Only a source ever has more than one term.
  std::vector<std::vector<Value>> terms(graph.value_count);
  const auto contribute = [&](const Value& value, const Value& gradient, const std::string& path) {
    if (!value || !gradient || !depends[value.id]) return;
    std::vector<Value>& known = terms[value.id];
    if (known.empty() || is_source[value.id]) {
      known.push_back(gradient);
    } else {
      known.front() = graph.add(path, Op(ops::Add{}), {known.front(), gradient}).front();
    }
  };

  const int forward_nodes = static_cast<int>(graph.nodes.size());
  for (const GradientSeed& seed : seeds) contribute(seed.value, seed.gradient, "loss");

  for (int index = forward_nodes - 1; index >= 0; --index) {
    const Node node = graph.nodes[index];
    std::vector<Value> gradients;
    for (const Value& output : node.outputs) {
      const bool flows = output && !is_source[output.id] && !terms[output.id].empty();
      gradients.push_back(flows ? terms[output.id].front() : Value{});
    }
    if (std::ranges::none_of(gradients, [](const Value& gradient) { return static_cast<bool>(gradient); })) continue;

    Backward backward(graph, node, gradients);
    if (!node.op.differentiate(backward)) fail("{}: {} has no gradient", node.path, node.op.name());
    if (const auto addend = node.op.addend_slot()) backward.contribute(*addend, gradients.front());
    for (std::size_t slot = 0; slot < node.inputs.size(); ++slot) {
      contribute(node.inputs[slot], backward.input_gradients()[slot], node.path);
    }
  }

  std::vector<std::vector<Value>> result;
  for (const Value& source : sources) result.push_back(terms[source.id]);
  return result;
}

}  // namespace lockstep
