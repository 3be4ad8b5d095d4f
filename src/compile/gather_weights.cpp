#include "lockstep/compile/gather_weights.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "lockstep/ops/reduction.h"
#include "lockstep/ops/shares.h"
#include "lockstep/ops/update.h"
#include "lockstep/ops/views.h"

namespace lockstep {
namespace {

/// A stretch of the schedule in which all the sharded weights that are used belong to one block.
struct Stretch {
  std::size_t first_node = 0;
  int depth = 0;
  std::vector<ShardedRef> weights;  ///< Those that must be gathered for it.
};

/// Removes the nodes that stand for a sharded weight or for a view of one. Returns the weight for each of their values.
std::map<int, ShardedRef> remove_placeholders(Graph& graph) {
  std::map<int, ShardedRef> weight_of;
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (const auto* weight = node.op.as<ShardedRef>()) {
      weight_of[node.outputs.front().id] = *weight;
    } else if (!node.has_kernel() && !node.inputs.empty() && weight_of.contains(node.inputs.front().id)) {
      weight_of[node.outputs.front().id] = weight_of.at(node.inputs.front().id);
    } else {
      graph.nodes.push_back(std::move(node));
    }
  }
  return weight_of;
}

std::vector<Stretch> find_stretches(const Graph& graph, const std::map<int, ShardedRef>& weight_of,
                                    Gathering gathering) {
  std::vector<Stretch> stretches;
  std::set<const State*> at_hand;
  for (std::size_t index = 0; index < graph.nodes.size() && gathering != Gathering::kDone; ++index) {
    bool is_first_of_node = true;
    for (const Value& input : graph.nodes[index].inputs) {
      if (!weight_of.contains(input.id)) continue;
      const ShardedRef& weight = weight_of.at(input.id);
      if (gathering == Gathering::kIntoState && at_hand.contains(weight.source)) continue;
      if (std::exchange(is_first_of_node, false) &&
          (stretches.empty() || stretches.back().depth != weight.source->depth)) {
        stretches.push_back({index, weight.source->depth});
        if (gathering == Gathering::kIntoArena) at_hand.clear();
      }
      if (at_hand.insert(weight.source).second) stretches.back().weights.push_back(weight);
    }
  }
  return stretches;
}

/// Adds the nodes that gather weights, and knows where each whole weight is.
class Gatherer {
 public:
  Gatherer(Graph& graph, StateTable& states, Gathering gathering)
      : graph_(graph), states_(states), is_in_arena_(gathering == Gathering::kIntoArena) {}

  void start(const Stretch& stretch) {
    for (const ShardedRef& weight : stretch.weights) started_.emplace_back(weight.source, start(weight));
  }

  void finish_started() {
    for (auto& [source, value] : started_) value = Emitter{graph_, source->name}(ops::AllReduceWait{}, value);
    for (const auto& [source, value] : std::exchange(started_, {})) {
      if (is_in_arena_) whole_[source] = ops::without_padding({graph_, source->name}, value, source->type.shape);
    }
  }

  Value read(const ShardedRef& weight, const Shape& shape) {
    const Emitter emit{graph_, weight.source->name};
    if (is_in_arena_) return emit(ops::Reshape{shape}, whole_.at(weight.source));
    return emit(StateRef{home_of(weight).offset, {weight.dtype, shape}});
  }

 private:
  Value start(const ShardedRef& weight) {
    const State& source = *weight.source;
    const Emitter emit{graph_, source.name};
    const Value own = emit(StateRef{source.offset, source.stored_type()});
    if (is_in_arena_) return ops::start_gather(emit, own, source.share, weight.dtype);

    const State& home = home_of(weight);
    const TensorType part{weight.dtype, own.shape()};
    emit(ops::CopyInto{}, emit(StateRef{home.offset + source.share.index * part.bytes(), part}), own);
    return emit(ops::AllReduceStart{ops::Collective::kAllGather, source.share.group()},
                emit(StateRef{home.offset, home.type}));
  }

  /// The state that has room for all shares of a weight.
  const State& home_of(const ShardedRef& weight) {
    const State& source = *weight.source;
    return states_.declare({.name = source.name + ".gathered",
                            .kind = StateKind::kWorking,
                            .type = {weight.dtype, {source.share.count * source.stored_type().shape.elements()}}});
  }

  Graph& graph_;
  StateTable& states_;
  bool is_in_arena_;
  std::vector<std::pair<const State*, Value>> started_;
  std::map<const State*, Value> whole_;
};

}  // namespace

void gather_weights(Graph& graph, StateTable& states, Gathering gathering) {
  const std::map<int, ShardedRef> weight_of = remove_placeholders(graph);
  if (weight_of.empty()) return;
  const std::vector<Stretch> stretches = find_stretches(graph, weight_of, gathering);

  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  Gatherer gatherer(graph, states, gathering);
  auto next = stretches.begin();
  if (next != stretches.end()) gatherer.start(*next);
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    if (next != stretches.end() && next->first_node == index) {
      gatherer.finish_started();
      if (++next != stretches.end()) gatherer.start(*next);
    }
    for (Value& input : nodes[index].inputs) {
      if (weight_of.contains(input.id)) input = gatherer.read(weight_of.at(input.id), input.shape());
    }
    graph.nodes.push_back(std::move(nodes[index]));
  }
}

}  // namespace lockstep
