#include "lockstep/selftest/reference.h"

#include "lockstep/core/error.h"

namespace lockstep::selftest {
namespace {

std::vector<Reals> run_node(const Node& node, const std::vector<Reals>& values, const References& references) {
  const auto reference = references.find(node.op.name());
  if (reference == references.end()) fail("{} has no reference", node.op.name());

  Call call{node};
  for (const Value& input : node.inputs) call.in.push_back(input ? values[input.id] : Reals{});
  for (const Value& output : node.outputs) call.out.emplace_back(output ? output.shape().elements() : 0);
  reference->second(call);
  if (const auto addend = node.op.addend_slot()) {
    for (std::size_t i = 0; i < call.in[*addend].size(); ++i) call.out[0][i] += call.in[*addend][i];
  }
  if (const auto peak = node.op.peak_slot(); peak && node.outputs[*peak])
    call.out[*peak][0] = largest_magnitude(call.out[0]);
  return std::move(call.out);
}

/// Every value of the graph, by id. With a tape, the example's variables go on it.
std::vector<Reals> run_graph(const Example& example, const Tensors& inputs, const References& references, Tape* tape) {
  std::vector<Reals> values(example.graph().value_count);
  for (const Example::Input& input : example.inputs()) {
    for (const double value : inputs.at(input.state->name)) {
      values[input.value.id].push_back(tape != nullptr && input.differentiated ? tape->variable(value) : Real(value));
    }
  }
  for (const Node& node : example.graph().nodes) {
    if (node.op.as<StateRef>() != nullptr) {
      values[node.outputs[0].id].resize(node.outputs[0].shape().elements());  // A state that is no input is zero.
      continue;
    }
    std::vector<Reals> outputs = run_node(node, values, references);
    for (std::size_t slot = 0; slot < outputs.size(); ++slot) {
      if (node.outputs[slot]) values[node.outputs[slot].id] = std::move(outputs[slot]);
    }
  }
  return values;
}

Tensors collect_outputs(const Example& example, const std::vector<Reals>& values) {
  Tensors tensors;
  for (const Example::Output& output : example.outputs()) {
    std::vector<double>& tensor = tensors[output.name];
    for (const Real& element : values[output.value.id]) tensor.push_back(element.value);
  }
  return tensors;
}

}  // namespace

double largest_magnitude(const Reals& values) {
  double largest = 0;
  for (const Real& value : values) largest = std::fmax(largest, std::abs(value.value));
  return largest;
}

Tensors evaluate(const Example& example, const Tensors& inputs, const References& references) {
  return collect_outputs(example, run_graph(example, inputs, references, nullptr));
}

Tensors evaluate_with_gradients(const Example& example, const Tensors& inputs, const References& references) {
  Tape tape;
  const std::vector<Reals> values = run_graph(example, inputs, references, &tape);
  Real loss;
  for (const Example::Output& output : example.outputs()) {
    if (!output.gradient) continue;
    for (int64_t i = 0; i < output.value.shape().elements(); ++i) {
      loss += values[output.value.id][i] * values[output.gradient.id][i];
    }
  }

  const std::vector<double> derivatives = tape.derivatives(loss);
  Tensors tensors = collect_outputs(example, values);
  for (const Example::Input& input : example.inputs()) {
    if (!input.differentiated) continue;
    std::vector<double>& gradient = tensors[gradient_name(input.state->name)];
    for (const Real& element : values[input.value.id]) gradient.push_back(derivatives[element.index]);
  }
  return tensors;
}

}  // namespace lockstep::selftest
