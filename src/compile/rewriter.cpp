#include "compile/rewriter.h"

#include <utility>

#include "lockstep/core/error.h"

namespace lockstep {

Rewriter::Rewriter(Graph& graph, std::span<const Value> kept)
    : graph_(graph),
      nodes_(graph.nodes),
      producers_(graph.producers()),
      readers_(graph.value_count),
      is_kept_(graph.value_count) {
  for (const Value& value : kept) is_kept_[value.id] = true;
  for (const Node& node : nodes_) {
    for (const Value& input : node.inputs) {
      if (input) readers_[input.id].push_back(&node);
    }
  }
  for (Node& node : std::exchange(graph.nodes, {})) successors_.emplace_back().push_back(std::move(node));
}

void Rewriter::replace(const Node& node, const std::function<void(const Emitter&)>& build) {
  build({graph_, node.path});
  successors_[&node - nodes_.data()] = std::exchange(graph_.nodes, {});
}

void Rewriter::remove(std::initializer_list<const Node*> nodes) {
  for (const Node* node : nodes) {
    if (node != nullptr) successors_[node - nodes_.data()].clear();
  }
}

void Rewriter::stand_in(const Value& fresh, const Value& old) {
  if (fresh.type != old.type) fail("{} cannot stand for {}", to_string(fresh.type), to_string(old.type));
  if (old) old_values_[fresh.id] = old;
}

void Rewriter::finish() {
  const auto rename = [&](std::vector<Value>& values) {
    for (Value& value : values) {
      if (const auto old = old_values_.find(value.id); old != old_values_.end()) value = old->second;
    }
  };
  for (std::vector<Node>& nodes : successors_) {
    for (Node& node : nodes) {
      rename(node.inputs);
      rename(node.outputs);
      graph_.nodes.push_back(std::move(node));
    }
  }
}

}  // namespace lockstep
