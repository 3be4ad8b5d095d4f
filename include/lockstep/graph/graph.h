#pragma once

#include <map>
#include <string>
#include <vector>

#include "lockstep/graph/op.h"

namespace lockstep {

/// A tensor that one node produces. Value{} stands for an optional input or output that is left out.
struct Value {
  int id = -1;
  TensorType type;

  const Shape& shape() const { return type.shape; }
  DType dtype() const { return type.dtype; }
  explicit operator bool() const { return id >= 0; }
};

struct Node {
  Op op;
  std::vector<Value> inputs;
  std::vector<Value> outputs;
  std::string path;  ///< The layer that it belongs to, such as "stage2.block0.expand.norm".

  /// False for views and references to state, which only name memory.
  bool has_kernel() const;
};

/// Consecutive nodes of a forward pass whose results the backward pass recomputes instead of keeping.
struct Segment {
  enum class Kind : std::uint8_t {
    kRecomputable,  ///< Recomputed only if the job asks for it.
    kRecomputed,
    kReversible,  ///< The last node is a Slice that adds to a residual stream, whose earlier value is rebuilt too.
  };

  Kind kind;
  int begin;
  int end;
};

/// Nodes in the order in which they run. Passes rewrite `nodes` directly.
struct Graph {
  std::vector<Node> nodes;
  int value_count = 0;
  /// Maps a value id to the offset in the persistent block at which its node must write it. Such a node is never
  /// pruned.
  std::map<int, int64_t> homes;

  /// Checks the inputs' types, appends a node and returns its outputs.
  std::vector<Value> add(const std::string& path, const Op& op, std::vector<Value> inputs);

  /// For each value id, the index of the node that produces it, or -1 if that node has been removed.
  std::vector<int> producers() const;
};

/// Appends nodes to a graph under one path, for passes, which have no Scope.
struct Emitter {
  /// Adds a node and returns all of its outputs.
  template <class T, class... Inputs>
  std::vector<Value> all(T op, const Inputs&... inputs) const {
    return graph.add(path, Op(std::move(op)), {inputs...});
  }

  /// Adds a node and returns its first output.
  template <class T, class... Inputs>
  Value operator()(T op, const Inputs&... inputs) const {
    return all(std::move(op), inputs...).front();
  }

  Graph& graph;
  std::string path;
};

}  // namespace lockstep
