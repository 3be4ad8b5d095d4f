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

constexpr std::string_view kFixedSuffix = ".fixed";

Value read(Graph& graph, const State& state) { return read(graph, state.name, {state.offset, state.type}); }

struct Addition {
  const State* total;
  Value term;
  bool first;
};

/// Makes the node, which is about to be appended, write the term straight into its total. Returns false if it cannot.
bool write_in_place(Graph& graph, Node& node, const Addition& addition, Value restart_flag, bool only_turn) {
  const auto shares_input = [](const Alias& alias) { return alias.kind != Alias::Kind::kMayOverwrite; };
  if (!node.has_kernel() || std::ranges::any_of(node.op.aliases(), shares_input)) return false;
  if (!addition.first || !only_turn) {
    const std::optional<int> addend = node.op.addend_slot();
    if (!addend || node.inputs[*addend] || node.outputs.front().id != addition.term.id) return false;
    Value total = read(graph, *addition.total);
    if (addition.first)
      total = graph.add(addition.total->name, Op(ops::Accumulate{}), {total, {}, restart_flag}).front();
    node.inputs[*addend] = total;
  }
  graph.homes[addition.term.id] = addition.total->offset;
  return true;
}

/// The readers of each value, by its id. Each use as a term counts as a reader.
std::vector<int> count_uses(const Graph& graph, const std::vector<NamedSum>& summands) {
  std::vector<int> uses(graph.value_count);
  const auto count = [&](const std::vector<Value>& values) {
    for (const Value& value : values) {
      if (value) ++uses[value.id];
    }
  };
  for (const Node& node : graph.nodes) count(node.inputs);
  for (const NamedSum& summand : summands) count(summand.terms);
  return uses;
}

/// The sums are in fixed point if there is a `limit` for the terms.
std::vector<const State*> add_terms(Graph& graph, StateTable& states, std::vector<NamedSum> summands,
                                    std::optional<float> limit, bool only_turn = false) {
  const std::vector<int> producer = graph.producers();
  const auto made_at = [&](const Value& term) { return producer[term.id]; };
  for (NamedSum& summand : summands) std::ranges::stable_sort(summand.terms, {}, made_at);
  std::ranges::stable_sort(summands, {}, [&](const NamedSum& summand) { return made_at(summand.terms.back()); });

  const std::vector<int> uses = count_uses(graph, summands);
  const State& restart = states.declare({.name = kRestartSums, .type = i32({1})});
  std::vector<const State*> totals;
  std::vector<std::vector<Addition>> after_node(graph.nodes.size());
  for (const NamedSum& summand : summands) {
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
    std::vector<Addition> apart;
    for (const Addition& addition : after_node[index]) {
      const bool is_sole = !limit && uses[addition.term.id] == 1;
      if (!is_sole || !write_in_place(graph, nodes[index], addition, restart_flag, only_turn))
        apart.push_back(addition);
    }
    graph.nodes.push_back(std::move(nodes[index]));
    for (const auto& [state, term, first] : apart) {
      std::vector inputs{read(graph, *state), term, first ? restart_flag : Value{}};
      if (limit) inputs.push_back(read(graph, *totals.back()));
      graph.add(state->name, limit ? Op(ops::AccumulateFixed{*limit}) : Op(ops::Accumulate{}), inputs);
    }
  }
  return totals;
}

}  // namespace

std::vector<const State*> accumulate(Graph& graph, StateTable& states, std::vector<NamedSum> summands, bool only_turn) {
  return add_terms(graph, states, std::move(summands), std::nullopt, only_turn);
}

std::vector<const State*> accumulate_in_fixed_point(Graph& graph, StateTable& states, std::vector<NamedSum> summands,
                                                    int64_t micro_batches) {
  int64_t most_terms = 1;
  for (const NamedSum& summand : summands) most_terms = std::max(most_terms, std::ssize(summand.terms));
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
  const int64_t end = states.back()->offset + states.back()->stored_type().bytes();
  return {begin, {dtype, {(end - begin) / size_of(dtype)}}};
}

}  // namespace lockstep
