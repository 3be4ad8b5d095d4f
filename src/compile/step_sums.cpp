#include "lockstep/compile/step_sums.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "lockstep/ops/reduction.h"

namespace lockstep {
namespace {

Value read(Graph& graph, const std::string& path, const StateRef& state) {
  return graph.add(path, Op(state), {}).front();
}

/// For the offset of each state that is accumulated into, the index of the last node that does so.
std::map<int64_t, std::size_t> find_last_writers(const Graph& graph) {
  const std::vector<int> producer = graph.producers();
  std::map<int64_t, std::size_t> last_writer;
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (node.op.as<ops::Accumulate>() == nullptr && node.op.as<ops::AccumulateFixed>() == nullptr) continue;
    for (const Alias& update : node.op.aliases()) {
      last_writer[graph.nodes[producer[node.inputs[update.input].id]].op.as<StateRef>()->offset] = index;
    }
  }
  return last_writer;
}

constexpr std::string_view kFixedSuffix = ".fixed";

Value read(Graph& graph, const State& state) { return read(graph, state.name, {state.offset, state.type}); }

/// In fixed point, if there is a `limit` for the terms.
std::vector<const State*> add_terms(Graph& graph, StateTable& states, std::vector<Summand> summands,
                                    std::optional<float> limit) {
  const std::vector<int> producer = graph.producers();
  const auto made_at = [&](const Value& term) { return producer[term.id]; };
  for (Summand& summand : summands) std::ranges::stable_sort(summand.terms, {}, made_at);
  std::ranges::stable_sort(summands, {}, [&](const Summand& summand) { return made_at(summand.terms.back()); });

  struct Addition {
    const State* total;
    Value term;
    bool first;
  };
  const State& restart = states.declare({.name = kRestartSums, .type = i32({1})});
  std::vector<const State*> totals;
  std::vector<std::vector<Addition>> after_node(graph.nodes.size());
  for (const Summand& summand : summands) {
    const Shape& shape = summand.terms[0].shape();
    totals.push_back(&states.declare({.name = summand.name + std::string(limit ? kFixedSuffix : ""),
                                      .kind = StateKind::kSum,
                                      .type = limit ? i64(shape) : f32(shape)}));
    for (const Value& term : summand.terms) {
      after_node[made_at(term)].push_back({totals.back(), term, &term == summand.terms.data()});
    }
  }

  if (limit) totals.push_back(&states.declare({.name = kSumsOverflow, .kind = StateKind::kSum, .type = i64({1})}));

  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  const Value restart_flag = read(graph, restart);
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    graph.nodes.push_back(std::move(nodes[index]));
    for (const auto& [state, term, first] : after_node[index]) {
      std::vector inputs{read(graph, *state), term, first ? restart_flag : Value{}};
      if (limit) inputs.push_back(read(graph, *totals.back()));
      graph.add(state->name, limit ? Op(ops::AccumulateFixed{*limit}) : Op(ops::Accumulate{}), inputs);
    }
  }
  return totals;
}

}  // namespace

std::vector<const State*> accumulate(Graph& graph, StateTable& states, std::vector<Summand> summands) {
  return add_terms(graph, states, std::move(summands), std::nullopt);
}

std::vector<const State*> accumulate_in_fixed_point(Graph& graph, StateTable& states, std::vector<Summand> summands,
                                                    int64_t micro_batches) {
  int64_t most_terms = 1;
  for (const Summand& summand : summands) most_terms = std::max(most_terms, std::ssize(summand.terms));
  const float limit = ops::AccumulateFixed::kRange / static_cast<float>(most_terms * micro_batches);
  return add_terms(graph, states, std::move(summands), limit);
}

std::vector<const State*> add_float_sums(Graph& graph, StateTable& states, std::span<const State* const> fixed) {
  const Value overflow = read(graph, *fixed.back());
  std::vector<const State*> sums;
  for (const State* total : fixed.first(fixed.size() - 1)) {
    const std::string name = total->name.substr(0, total->name.size() - kFixedSuffix.size());
    sums.push_back(&states.declare({.name = name, .kind = StateKind::kSum, .type = f32(total->type.shape)}));
    graph.add(name, Op(ops::FromFixed{}), {read(graph, *sums.back()), read(graph, *total), overflow});
  }
  return sums;
}

StateRef span_of(std::span<const State* const> states) {
  const DType dtype = states.front()->type.dtype;
  const int64_t begin = states.front()->offset;
  const int64_t end = states.back()->offset + states.back()->type.bytes();
  return {begin, {dtype, {(end - begin) / size_of(dtype)}}};
}

void all_reduce_in_buckets(Graph& graph, std::span<const State* const> sums, int64_t bucket_bytes) {
  const std::map<int64_t, std::size_t> last_writer = find_last_writers(graph);
  std::vector<std::vector<StateRef>> after_node(graph.nodes.size());
  std::size_t first = 0;
  std::size_t complete_at = 0;
  for (std::size_t last = 0; last < sums.size(); ++last) {
    complete_at = std::max(complete_at, last_writer.at(sums[last]->offset));
    const StateRef bucket = span_of(sums.subspan(first, last - first + 1));
    if (bucket.type.bytes() < bucket_bytes && last + 1 < sums.size()) continue;
    after_node[complete_at].push_back(bucket);
    first = last + 1;
  }

  const std::string path = "all_reduce";
  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  std::vector<Value> pending;
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    graph.nodes.push_back(std::move(nodes[index]));
    for (const StateRef& state : after_node[index]) {
      const Value bucket = read(graph, path, state);
      pending.push_back(graph.add(path, Op(ops::AllReduceStart{}), {bucket}).front());
    }
  }
  for (const Value& bucket : pending) graph.add(path, Op(ops::AllReduceWait{}), {bucket});
}

}  // namespace lockstep
