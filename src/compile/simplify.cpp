#include "lockstep/compile/simplify.h"

#include <algorithm>
#include <map>
#include <utility>

#include "lockstep/ops/elementwise.h"
#include "lockstep/ops/quantized.h"

namespace lockstep {
namespace {

void keep_only(Graph& graph, const std::vector<bool>& keep) {
  std::vector<Node> kept;
  for (std::size_t index = 0; index < keep.size(); ++index) {
    if (keep[index]) kept.push_back(std::move(graph.nodes[index]));
  }
  graph.nodes = std::move(kept);
}

std::vector<int> count_readers(const Graph& graph, std::span<const Value> results) {
  std::vector<int> readers(graph.value_count);
  for (const Value& result : results) ++readers[result.id];
  for (const auto& home : graph.homes) ++readers[home.first];
  for (const Node& node : graph.nodes) {
    for (const Value& input : node.inputs) {
      if (input) ++readers[input.id];
    }
  }
  return readers;
}

}  // namespace

void unpack_at_each_use(Graph& graph) {
  std::map<int, Node> unpacking;  // By the id of the weight.
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (is_one_of<ops::FromNf4>(node.op)) unpacking.emplace(node.outputs.front().id, node);
    for (Value& input : node.inputs) {
      const auto source = unpacking.find(input.id);
      if (source != unpacking.end())
        input = graph.add(source->second.path, source->second.op, source->second.inputs).front();
    }
    graph.nodes.push_back(std::move(node));
  }
}

void prune(Graph& graph, std::span<const Value> results) {
  std::vector<bool> needed(graph.value_count);
  for (const Value& result : results) needed[result.id] = true;
  for (const auto& home : graph.homes) needed[home.first] = true;
  const auto is_needed = [&](const Value& value) { return value && needed[value.id]; };
  const auto is_update = [](const Alias& alias) { return alias.kind == Alias::Kind::kUpdate; };

  std::vector<bool> keep(graph.nodes.size());
  for (std::size_t index = keep.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    keep[index] = std::ranges::any_of(node.op.aliases(), is_update) || std::ranges::any_of(node.outputs, is_needed);
    if (!keep[index]) continue;
    for (const Value& input : node.inputs) {
      if (input) needed[input.id] = true;
    }
  }
  keep_only(graph, keep);
}

void fuse(Graph& graph, std::span<const Value> results) {
  std::vector<int> producer = graph.producers();
  const std::vector<int> readers = count_readers(graph, results);
  std::vector<bool> keep(graph.nodes.size(), true);

  for (std::size_t index = 0; index < keep.size(); ++index) {
    const Node& add = graph.nodes[index];
    if (add.op.as<ops::Add>() == nullptr) continue;

    // Only the later term's node can absorb the sum: at the earlier one, the other term does not exist yet.
    Value early = add.inputs[ops::Add::kLeft];
    Value late = add.inputs[ops::Add::kRight];
    if (producer[early.id] > producer[late.id]) std::swap(early, late);
    if (producer[early.id] == producer[late.id] || readers[late.id] != 1) continue;

    Node& host = graph.nodes[producer[late.id]];
    const auto slot = host.op.addend_slot();
    if (!slot || host.inputs[*slot] || host.outputs.front().id != late.id) continue;

    host.inputs[*slot] = early;
    host.outputs.front() = add.outputs.front();
    producer[add.outputs.front().id] = producer[late.id];
    keep[index] = false;
  }
  for (Node& reader : graph.nodes) {
    const auto slot = reader.op.summand_slot();
    if (!slot || reader.inputs[*slot] || !reader.outputs.front()) continue;
    const int sum = reader.inputs.front().id;
    const Node& add = graph.nodes[producer[sum]];
    if (add.op.as<ops::Add>() == nullptr || readers[sum] != 1) continue;
    reader.inputs.front() = add.inputs[ops::Add::kLeft];
    reader.inputs[*slot] = add.inputs[ops::Add::kRight];
    keep[producer[sum]] = false;
  }
  keep_only(graph, keep);
}

}  // namespace lockstep
