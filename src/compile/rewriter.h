#pragma once

#include <functional>
#include <map>
#include <span>
#include <vector>

#include "lockstep/graph/graph.h"

namespace lockstep {

/// Looks for patterns in a graph, and collects replacements for their nodes. Until finish(), all questions are answered
/// for the graph as it was.
class Rewriter {
 public:
  /// The `kept` values are read after the graph, so they must remain.
  Rewriter(Graph& graph, std::span<const Value> kept);

  const std::vector<Node>& nodes() const { return nodes_; }
  const Node& producer(const Value& value) const { return nodes_[producers_[value.id]]; }
  /// In the order of the schedule.
  const std::vector<const Node*>& readers(const Value& value) const { return readers_[value.id]; }
  /// The number of readers, plus one if the value is kept.
  int64_t uses(const Value& value) const { return std::ssize(readers(value)) + (is_kept_[value.id] ? 1 : 0); }

  /// The first T that has the value in this input slot, or null.
  template <class T>
  const Node* reader(const Value& value, int slot) const {
    for (const Node* node : readers(value)) {
      if (is_one_of<T>(node->op) && node->inputs[slot].id == value.id) return node;
    }
    return nullptr;
  }

  /// Puts the nodes that `build` emits in the place of `node`.
  void replace(const Node& node, const std::function<void(const Emitter&)>& build);
  /// Removes the nodes that are not null.
  void remove(std::initializer_list<const Node*> nodes);
  /// Makes a new value stand for an old one, whose node is replaced or removed.
  void stand_in(const Value& fresh, const Value& old);

  void finish();

 private:
  Graph& graph_;
  const std::vector<Node> nodes_;
  std::vector<int> producers_;
  std::vector<std::vector<const Node*>> readers_;
  std::vector<bool> is_kept_;
  std::vector<std::vector<Node>> successors_;  // For each node, the nodes that take its place.
  std::map<int, Value> old_values_;            // By the id of the value that stands in.
};

}  // namespace lockstep
