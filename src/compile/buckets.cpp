#include "lockstep/compile/buckets.h"

#include <algorithm>
#include <utility>

#include "lockstep/ops/layout.h"
#include "lockstep/ops/update.h"

namespace lockstep {
namespace {

struct Write {
  int64_t offset;
  int64_t bytes;
  std::size_t node;
};

/// The graph's writes to the persistent block.
std::vector<Write> find_writes(const Graph& graph) {
  const std::vector<int> producer = graph.producers();
  std::vector<Write> writes;
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    for (const Value& output : node.outputs) {
      if (graph.homes.contains(output.id)) writes.push_back({graph.homes.at(output.id), output.type.bytes(), index});
    }
    for (const Alias& alias : node.op.aliases()) {
      const Value& input = node.inputs[alias.input];
      const StateRef* state = input ? graph.nodes[producer[input.id]].op.as<StateRef>() : nullptr;
      if (alias.kind == Alias::Kind::kUpdate && state != nullptr)
        writes.push_back({state->offset, input.type.bytes(), index});
    }
  }
  return writes;
}

}  // namespace

std::vector<StateRef> cut_into_buckets(const StateRef& whole, int64_t unit, int64_t least_bytes, int64_t most_bytes) {
  const DType dtype = whole.type.dtype;
  std::vector<StateRef> buckets;
  int64_t end = whole.type.shape.elements();
  for (int64_t bytes = least_bytes; end > 0; bytes = std::min(2 * bytes, most_bytes)) {
    const int64_t begin = std::max<int64_t>(0, round_up(end, unit) - round_up(bytes / size_of(dtype), unit));
    buckets.push_back({whole.offset + begin * size_of(dtype), {dtype, {end - begin}}});
    end = begin;
  }
  std::ranges::reverse(buckets);
  return buckets;
}

void reduce_buckets(Graph& graph, std::span<const GradientBucket> buckets) {
  // The gradient buckets lie at rising offsets and start in that order, so each waits for the writes that begin below
  // its end.
  std::vector<Write> writes = find_writes(graph);
  std::ranges::sort(writes, {}, &Write::offset);
  auto write = writes.begin();
  std::vector<std::vector<GradientBucket>> after_node(graph.nodes.size());
  std::size_t complete_at = 0;
  for (const GradientBucket& bucket : buckets) {
    for (; write != writes.end() && write->offset < bucket.span.offset + bucket.span.type.bytes(); ++write) {
      if (bucket.span.offset < write->offset + write->bytes) complete_at = std::max(complete_at, write->node);
    }
    after_node[complete_at].push_back(bucket);
  }

  const Emitter emit{graph, "all_reduce"};
  const auto read = [&](const StateRef& span) {
    return emit(StateRef{span.offset, {span.type.dtype, span.type.shape.prepended(1)}});
  };
  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  std::vector<Value> sent;
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    graph.nodes.push_back(std::move(nodes[index]));
    for (const auto& [span, group, in_bf16] : after_node[index]) {
      Value bucket = read(span);
      if (in_bf16) bucket = emit(ops::Slice{0, span.type.shape.elements(), DType::kBF16}, bucket);
      sent.push_back(emit(ops::AllReduceStart{.group = group}, bucket));
    }
  }
  for (Value& bucket : sent) bucket = emit(ops::AllReduceWait{}, bucket);
  for (std::size_t index = 0; index < buckets.size(); ++index) {
    if (buckets[index].in_bf16) emit(ops::CopyInto{}, read(buckets[index].span), sent[index]);
  }
}

}  // namespace lockstep
