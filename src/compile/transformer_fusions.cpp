// A Transformer's passes over memory between its matrix products.

#include <algorithm>

#include "compile/passes.h"
#include "lockstep/ops/cross_entropy.h"
#include "lockstep/ops/elementwise.h"
#include "lockstep/ops/layer_norm.h"
#include "lockstep/ops/linear.h"

namespace lockstep {
namespace {

using ops::ColumnSum, ops::LayerNormGrad, ops::LayerNormGradInput;

/// Whether a cross-entropy's results go only to its gradient and into the step's sums. DPO's gradient needs the losses.
bool is_only_summed(const Rewriter& graph, const Node& loss, const Node& gradient) {
  return std::ranges::all_of(loss.outputs, [&](const Value& output) {
    return std::ranges::all_of(graph.readers(output), [&](const Node* reader) {
      return reader == &gradient ||
             (is_one_of<ops::SumRows>(reader->op) && graph.readers(reader->outputs.front()).empty());
    });
  });
}

void join_norm_gradients(Rewriter& graph, const Node& node) {
  using Parameters = ops::LayerNormGradParameters;
  const Value x = node.inputs[LayerNormGradInput::kX];
  const Node* parameters =
      graph.reader<Parameters>(node.inputs[LayerNormGradInput::kStatistics], Parameters::kStatistics);
  if (parameters == nullptr || !LayerNormGrad::takes(x.type)) return;
  const Node* sum = graph.reader<ColumnSum>(node.outputs.front(), ColumnSum::kX);
  graph.replace(node, [&](const Emitter& emit) {
    const LayerNormGrad op{.centres = node.op.as<LayerNormGradInput>()->centres, .sums_columns = sum != nullptr};
    const std::vector<Value> outputs = emit.graph.add(emit.path, Op(op), node.inputs);
    graph.stand_in(outputs[LayerNormGrad::kDx], node.outputs.front());
    graph.stand_in(outputs[LayerNormGrad::kDgain], parameters->outputs[Parameters::kDgain]);
    graph.stand_in(outputs[LayerNormGrad::kDbias], parameters->outputs[Parameters::kDbias]);
    if (sum != nullptr) graph.stand_in(outputs[LayerNormGrad::kSums], sum->outputs.front());
  });
  graph.remove({parameters, sum});
}

void join_gelu_gradient(Rewriter& graph, const Node& node) {
  using ops::GeluGrad;
  const Node* sum = graph.reader<ColumnSum>(node.outputs.front(), ColumnSum::kX);
  if (sum == nullptr) return;
  graph.replace(node, [&](const Emitter& emit) {
    const GeluGrad op{.exact = node.op.as<GeluGrad>()->exact, .sums_columns = true};
    const std::vector<Value> outputs = emit.graph.add(emit.path, Op(op), node.inputs);
    graph.stand_in(outputs[GeluGrad::kDx], node.outputs.front());
    graph.stand_in(outputs[GeluGrad::kSums], sum->outputs.front());
  });
  graph.remove({sum});
}

}  // namespace

void join_loss_and_gradient(Rewriter& graph) {
  using ops::CrossEntropy, ops::CrossEntropyGrad, ops::CrossEntropyWithGrad;
  for (const Node& gradient : graph.nodes()) {
    if (!is_one_of<CrossEntropyGrad>(gradient.op)) continue;
    const Node& loss = graph.producer(gradient.inputs[CrossEntropyGrad::kLogSumExp]);
    if (!is_only_summed(graph, loss, gradient)) continue;
    graph.replace(gradient, [&](const Emitter& emit) {
      const std::vector<Value> outputs =
          emit.all(CrossEntropyWithGrad{*loss.op.as<CrossEntropy>()}, loss.inputs[CrossEntropy::kLogits],
                   loss.inputs[CrossEntropy::kLabels], gradient.inputs[CrossEntropyGrad::kDloss]);
      for (std::size_t slot = 0; slot < loss.outputs.size(); ++slot) graph.stand_in(outputs[slot], loss.outputs[slot]);
      graph.stand_in(outputs[CrossEntropyWithGrad::kDlogits], gradient.outputs.front());
      // The sums of the losses now have to wait for the backward pass.
      for (const Node* sum : graph.readers(loss.outputs[CrossEntropy::kLoss])) {
        emit.graph.nodes.push_back(*sum);
        graph.remove({sum});
      }
    });
    graph.remove({&loss});
  }
}

void sum_columns_on_the_way(Rewriter& graph) {
  for (const Node& node : graph.nodes()) {
    if (is_one_of<LayerNormGradInput>(node.op)) join_norm_gradients(graph, node);
    if (is_one_of<ops::GeluGrad>(node.op)) join_gelu_gradient(graph, node);
  }
}

void join_linear_and_gelu(Rewriter& graph) {
  using ops::ActivatedLinear, ops::Gelu, ops::Linear;
  constexpr int64_t kColumnsOfAnEpilogue = 8;
  for (const Node& node : graph.nodes()) {
    // cuBLASLt has only the tanh form.
    const auto* gelu = node.op.as<Gelu>();
    if (gelu == nullptr || gelu->exact || gelu->takes_peak) continue;
    const Value before = node.inputs[Gelu::kX];
    const Node& linear = graph.producer(before);
    if (!is_one_of<Linear>(linear.op) || !linear.inputs[Linear::kBias] || linear.inputs[Linear::kAddend] ||
        before.shape().back() % kColumnsOfAnEpilogue != 0) {
      continue;
    }
    graph.replace(linear, [&](const Emitter& emit) {
      const std::vector<Value> outputs =
          emit.graph.add(emit.path, Op(ActivatedLinear{ActivatedLinear::Activation::kGelu}), linear.inputs);
      graph.stand_in(outputs[ActivatedLinear::kY], node.outputs.front());
      graph.stand_in(outputs[ActivatedLinear::kBefore], before);
    });
    graph.remove({&node});
  }
}

}  // namespace lockstep
