#include <algorithm>
#include <numeric>

#include "compile/occupancy.h"
#include "lockstep/compile/program.h"
#include "lockstep/graph/state.h"

namespace lockstep {
namespace {

/// Memory that one or more values share, in use from node `first` to node `last`.
struct Buffer {
  Region region;
  int first = 0;
  int last = 0;
};

/// For each value id, the last node at which it, or a view or later version of it, is in use.
std::vector<int> find_last_uses(const Graph& graph, std::span<const Value> results) {
  const int node_count = static_cast<int>(graph.nodes.size());
  std::vector<int> last_use(graph.value_count, -1);
  for (const Value& result : results) last_use.at(result.id) = node_count;
  const auto extend = [&](const Value& value, int index) {
    if (value) last_use[value.id] = std::max(last_use[value.id], index);
  };
  for (int index = node_count - 1; index >= 0; --index) {
    const Node& node = graph.nodes[index];
    for (const Value& output : node.outputs) extend(output, index);
    for (const Value& input : node.inputs) extend(input, index);
    for (const Alias& alias : node.op.aliases()) {
      const Value& output = node.outputs[alias.output];
      if (output && alias.kind != Alias::Kind::kMayOverwrite) extend(node.inputs[alias.input], last_use[output.id]);
    }
  }
  return last_use;
}

/// Gives each value and each workspace a buffer, in the order of the schedule.
class BufferAssignment {
 public:
  BufferAssignment(const Graph& graph, const Target& target, std::span<const Value> results)
      : of_value(graph.value_count, -1) {
    const std::vector<int> last_use = find_last_uses(graph, results);
    for (int index = 0; index < std::ssize(graph.nodes); ++index) {
      const Node& node = graph.nodes[index];
      for (int slot = 0; slot < std::ssize(node.outputs); ++slot) {
        const Value& output = node.outputs[slot];
        if (!output) continue;
        const auto home = graph.homes.find(output.id);
        of_value[output.id] = home != graph.homes.end()
                                  ? add({Block::kPersistent, home->second, output.type.bytes()}, index)
                                  : buffer_for(node, index, slot);
        Buffer& buffer = buffers[of_value[output.id]];
        buffer.last = std::max(buffer.last, last_use[output.id]);
      }
      of_workspace.push_back(add({.bytes = node.has_kernel() ? target.workspace_bytes(node) : 0}, index));
    }
  }

  std::vector<Buffer> buffers;
  std::vector<int> of_value;
  std::vector<int> of_workspace;

 private:
  int add(const Region& region, int index) {
    buffers.push_back({region, index, index});
    return static_cast<int>(buffers.size()) - 1;
  }

  int buffer_for(const Node& node, int index, int slot) {
    const int64_t bytes = node.outputs[slot].type.bytes();
    if (const auto* state = node.op.as<StateRef>()) return add({Block::kPersistent, state->offset, bytes}, index);

    for (const Alias& alias : node.op.aliases()) {
      const Value& input = node.inputs[alias.input];
      if (alias.output != slot || !input) continue;
      const int shared = of_value[input.id];
      if (alias.kind != Alias::Kind::kMayOverwrite || is_free_for(node, index, shared, bytes)) return shared;
    }
    return add({.bytes = bytes}, index);
  }

  /// Whether an output of the node may take over the buffer of one of its inputs.
  bool is_free_for(const Node& node, int index, int candidate, int64_t bytes) const {
    const Buffer& buffer = buffers[candidate];
    const auto uses_it = [&](const Value& value) { return value && of_value[value.id] == candidate; };
    return buffer.region.block == Block::kArena && buffer.last == index && buffer.region.bytes == bytes &&
           std::ranges::count_if(node.inputs, uses_it) == 1 && std::ranges::none_of(node.outputs, uses_it);
  }
};

/// Places the largest buffers first, each at the lowest offset that is free for its whole life. Returns the size.
int64_t lay_out_arena(std::vector<Buffer>& buffers, int64_t node_count) {
  std::vector<Buffer*> waiting;
  for (Buffer& buffer : buffers) {
    if (buffer.region.block == Block::kArena && buffer.region.bytes > 0) waiting.push_back(&buffer);
  }
  std::ranges::stable_sort(waiting, std::greater{}, [](const Buffer* buffer) { return buffer->region.bytes; });

  Occupancy occupancy(node_count + 1);  // The results live past the last node.
  int64_t arena_bytes = 0;
  for (Buffer* buffer : waiting) {
    const int64_t bytes = round_up(buffer->region.bytes, kTensorAlignment);
    buffer->region.offset = occupancy.take_lowest({buffer->first, buffer->last + 1}, bytes);
    arena_bytes = std::max(arena_bytes, buffer->region.offset + bytes);
  }
  return arena_bytes;
}

}  // namespace

Program plan_memory(Graph graph, const Target& target, std::span<const Value> results) {
  BufferAssignment assignment(graph, target, results);
  Program program{.graph = std::move(graph), .results = {results.begin(), results.end()}};
  program.arena_bytes = lay_out_arena(assignment.buffers, std::ssize(program.graph.nodes));
  for (const int buffer : assignment.of_value) {
    program.values.push_back(buffer < 0 ? Region{} : assignment.buffers[buffer].region);
  }
  for (const int buffer : assignment.of_workspace) program.workspaces.push_back(assignment.buffers[buffer].region);
  return program;
}

}  // namespace lockstep
