#pragma once

#include <vector>

#include "lockstep/graph/graph.h"

namespace lockstep {

/// What a gradient rule sees: one forward node and the gradients of its outputs. A rule saves nothing, because reading
/// a forward value extends its life; and it may emit gradients that nobody wants, because pruning removes them.
class Backward {
 public:
  Backward(Graph& graph, Node node, std::vector<Value> output_gradients)
      : graph_(graph),
        node_(std::move(node)),
        output_gradients_(std::move(output_gradients)),
        input_gradients_(node_.inputs.size()) {}

  Value input(int slot) const { return node_.inputs[slot]; }
  Value output(int slot) const { return node_.outputs[slot]; }
  /// The loss's gradient with respect to an output.
  Value gradient(int slot) const { return output_gradients_[slot]; }

  template <class T, class... Inputs>
  std::vector<Value> emit_all(T op, const Inputs&... inputs) {
    return graph_.add(node_.path, Op(std::move(op)), {inputs...});
  }

  template <class T, class... Inputs>
  Value emit(T op, const Inputs&... inputs) {
    return emit_all(std::move(op), inputs...).front();
  }

  /// Gives this node's share of an input's gradient. It is f32 for a parameter, else of the input's type.
  void contribute(int slot, Value gradient) { input_gradients_[slot] = gradient; }

  const std::vector<Value>& input_gradients() const { return input_gradients_; }

 private:
  Graph& graph_;
  Node node_;  // A copy: emitting moves the graph's nodes.
  std::vector<Value> output_gradients_;
  std::vector<Value> input_gradients_;
};

}  // namespace lockstep
