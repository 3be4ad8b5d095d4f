#include "lockstep/compile/collectives.h"

#include <deque>
#include <map>
#include <utility>

#include "lockstep/ops/reduction.h"
#include "lockstep/ops/views.h"

namespace lockstep {

void wait_in_order(Graph& graph) {
  std::map<int, Node> waits;  // Those not yet placed, by the id of the value that they wait for.
  for (const Node& node : graph.nodes) {
    if (is_one_of<ops::AllReduceWait>(node.op)) waits.emplace(node.inputs.front().id, node);
  }
  std::deque<int> started;
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (is_one_of<ops::AllReduceStart>(node.op)) started.push_back(node.outputs.front().id);
    if (!is_one_of<ops::AllReduceWait>(node.op)) {
      graph.nodes.push_back(std::move(node));
      continue;
    }
    for (; waits.contains(node.inputs.front().id); started.pop_front()) {
      graph.nodes.push_back(std::move(waits.extract(started.front()).mapped()));
    }
  }
}

void drop_collectives(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (is_one_of<ops::AllReduceStart, ops::AllReduceWait>(node.op)) node.op = Op(ops::Reshape{node.inputs[0].shape()});
  }
}

}  // namespace lockstep
