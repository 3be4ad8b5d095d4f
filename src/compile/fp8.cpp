// Activations and weights are rounded to E4M3, and gradients to E5M2, which has the wider range. Both factors of a
// product must have the summed axis last, so the backward pass reads transposed copies.

#include "lockstep/ops/fp8.h"

#include <map>

#include "compile/passes.h"
#include "lockstep/ops/linear.h"

namespace lockstep {
namespace {

using ops::Linear, ops::LinearGradInput, ops::LinearGradWeight, ops::ToFp8;

/// A narrower product is bound by memory, and rounding its factors would cost more than it saves.
constexpr int64_t kNarrowestInFp8 = 64;

class Fp8Pass {
 public:
  Fp8Pass(Rewriter& graph, const std::function<bool(const std::string& path)>& is_wanted) : graph_(graph) {
    for (const Node& node : graph.nodes()) {
      if (is_one_of<Linear, LinearGradInput, LinearGradWeight>(node.op) && is_wanted(node.path) && suits(node))
        products_.push_back(&node);
    }
    // An activation or a gradient is rounded once for all its products. Only its fp8 copy then lives on.
    for (const Node* node : products_) {
      const bool of_weight = is_one_of<LinearGradWeight>(node->op);
      ToFp8& left = wishes_[node->inputs[0].id];
      left.dtype = is_one_of<Linear>(node->op) ? DType::kE4M3 : DType::kE5M2;
      (of_weight ? left.transposed : left.plain) = true;
      if (of_weight) wishes_[node->inputs[LinearGradWeight::kX].id].transposed = true;
    }
  }

  void run() {
    for (const Node* node : products_) {
      take_peak_in_producer(node->inputs[0]);
      graph_.replace(*node, [&](const Emitter& emit) { multiply(*node, emit); });
    }
  }

 private:
  static bool suits(const Node& node) {
    const Value& left = node.inputs[0];
    const Shape& weight = (is_one_of<LinearGradWeight>(node.op) ? node.outputs[0] : node.inputs[1]).shape();
    const auto is_whole = [](int64_t extent) { return extent % ToFp8::kMultiple == 0; };
    return left.dtype() != DType::kF32 && is_whole(left.shape().rows()) && is_whole(weight[0]) && is_whole(weight[1]) &&
           std::min(weight[0], weight[1]) >= kNarrowestInFp8;
  }

  void take_peak_in_producer(const Value& x) {
    const Node& producer = graph_.producer(x);
    const std::optional<int> slot = producer.op.peak_slot();
    if (!slot || producer.outputs.front().id != x.id || peaks_.contains(x.id)) return;
    graph_.replace(producer, [&](const Emitter& emit) {
      const std::vector<Value> outputs = emit.graph.add(emit.path, producer.op.with_peak(), producer.inputs);
      for (int index = 0; index < *slot; ++index) graph_.stand_in(outputs[index], producer.outputs[index]);
      peaks_[x.id] = outputs[*slot];
    });
  }

  std::vector<Value> round(const Emitter& emit, const Value& x, const ToFp8& op) {
    if (!peaks_.contains(x.id)) peaks_[x.id] = emit(ops::Peak{}, x);
    return emit.all(op, x, peaks_[x.id]);
  }

  const std::vector<Value>& round_once(const Emitter& emit, const Value& x) {
    if (!rounded_.contains(x.id)) rounded_[x.id] = round(emit, x, wishes_.at(x.id));
    return rounded_[x.id];
  }

  void multiply(const Node& node, const Emitter& emit) {
    const bool forward = is_one_of<Linear>(node.op);
    const bool of_weight = is_one_of<LinearGradWeight>(node.op);
    const std::vector<Value>& left = round_once(emit, node.inputs[0]);
    // A weight is rounded again for each product, since keeping the copy would cost a byte for each parameter.
    const std::vector<Value> right = of_weight
                                         ? round_once(emit, node.inputs[1])
                                         : round(emit, node.inputs[1], {.plain = forward, .transposed = !forward});
    const Value result =
        emit(ops::Fp8Product{node.outputs.front().type}, left[of_weight ? ToFp8::kTransposed : ToFp8::kPlain],
             right[forward ? ToFp8::kPlain : ToFp8::kTransposed], forward ? node.inputs[Linear::kBias] : Value{},
             node.inputs[node.op.addend_slot().value()], left[ToFp8::kScale], right[ToFp8::kScale]);
    graph_.stand_in(result, node.outputs.front());
  }

  Rewriter& graph_;
  std::vector<const Node*> products_;
  // Each by the id of the value that is rounded.
  std::map<int, ToFp8> wishes_;
  std::map<int, Value> peaks_;
  std::map<int, std::vector<Value>> rounded_;
};

}  // namespace

void multiply_in_fp8(Rewriter& graph, const std::function<bool(const std::string& path)>& is_wanted) {
  Fp8Pass(graph, is_wanted).run();
}

}  // namespace lockstep
