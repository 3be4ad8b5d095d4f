#include "lockstep/graph/graph.h"

#include <algorithm>

#include "lockstep/core/error.h"
#include "lockstep/graph/state.h"

namespace lockstep {

bool Node::has_kernel() const {
  const auto is_view = [](const Alias& alias) { return alias.kind == Alias::Kind::kView; };
  return !is_one_of<StateRef, ShardedRef>(op) && std::ranges::none_of(op.aliases(), is_view);
}

std::vector<Value> Graph::add(const std::string& path, const Op& op, std::vector<Value> inputs) {
  if (std::ssize(inputs) > op.input_count()) {
    fail("{}: {} takes {} inputs, got {}", path, op.name(), op.input_count(), inputs.size());
  }
  inputs.resize(op.input_count());
  Types input_types;
  for (const Value& input : inputs) input_types.push_back(input.type);

  std::vector<Value> outputs;
  for (const TensorType& type : at_place(path, [&] { return op.infer(InputTypes(input_types)); })) {
    outputs.push_back(type.present() ? Value{value_count++, type} : Value{});
  }
  nodes.push_back({op, std::move(inputs), outputs, path});
  return outputs;
}

std::vector<int> Graph::producers() const {
  std::vector<int> producer(value_count, -1);
  for (int index = 0; index < std::ssize(nodes); ++index) {
    for (const Value& output : nodes[index].outputs) {
      if (output) producer[output.id] = index;
    }
  }
  return producer;
}

}  // namespace lockstep
