#include "lockstep/compile/scatter_gradients.h"

#include <algorithm>
#include <deque>
#include <functional>
#include <utility>

#include "lockstep/ops/elementwise.h"
#include "lockstep/ops/layout.h"
#include "lockstep/ops/reduction.h"
#include "lockstep/ops/shares.h"
#include "lockstep/ops/update.h"

namespace lockstep {
namespace {

/// A gradient with all its terms added up.
struct Complete {
  const MatrixGradient* gradient;
  Value value;
  bool may_change;  ///< Whether nothing else reads the value's memory.
};

/// Rebuilds the graph with each gradient's terms added up as they appear. Calls `before` and `after` on either side of
/// the node that completes a gradient.
void add_up_terms(Graph& graph, std::span<const MatrixGradient> gradients,
                  const std::function<void(const MatrixGradient&)>& before,
                  const std::function<void(const Complete&)>& after) {
  struct Term {
    std::size_t gradient;
    Value value;
  };
  const std::vector<int> producer = graph.producers();
  std::vector<int> readers(graph.value_count);
  for (const Node& node : graph.nodes) {
    for (const Value& input : node.inputs) {
      if (input) ++readers[input.id];
    }
  }
  std::vector<std::vector<Term>> terms_of_node(graph.nodes.size());
  std::vector<std::size_t> missing;
  for (const MatrixGradient& gradient : gradients) {
    for (const Value& term : gradient.summand.terms) {
      ++readers[term.id];
      terms_of_node[producer[term.id]].push_back({missing.size(), term});
    }
    missing.push_back(gradient.summand.terms.size());
  }

  std::vector<Value> totals(gradients.size());
  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    const bool owns_output = nodes[index].has_kernel();
    for (const Term& term : terms_of_node[index]) {
      if (missing[term.gradient] == 1) before(gradients[term.gradient]);
    }
    graph.nodes.push_back(std::move(nodes[index]));
    for (const auto& [which, term] : terms_of_node[index]) {
      const MatrixGradient& gradient = gradients[which];
      Value& total = totals[which];
      const bool may_change = total || (owns_output && readers[term.id] == 1);
      total = total ? Emitter{graph, gradient.summand.name}(ops::Add{}, total, term) : term;
      if (--missing[which] == 0) after({&gradient, total, may_change});
    }
  }
}

/// Sends gradients, and adds them to their sums when they have arrived.
class Scatterer {
 public:
  Scatterer(Graph& graph, const StateTable& states, const ScatterOptions& options)
      : graph_(graph), states_(states), options_(options) {}

  /// Notes that a gradient is about to be computed. When a new block begins, only the block before it stays in flight.
  void make_room(const MatrixGradient& gradient) {
    if (std::exchange(depth_, gradient.parameter->depth) != gradient.parameter->depth) ++block_;
    while (!sent_.empty() && sent_.front().block < block_ - 1) finish_oldest();
  }

  void send(const Complete& complete) {
    const State& sum = states_.at(complete.gradient->summand.name);
    if (!sum.is_sharded()) return round_into(sum, complete.value);

    const Emitter emit{graph_, sum.name};
    const TensorType sent{options_.in_bf16 ? DType::kBF16 : DType::kF32,
                          {1, sum.share.count * sum.stored_type().shape.elements()}};
    Value bucket = ops::flatten(emit, complete.value);
    if (bucket.type != sent || !complete.may_change) bucket = emit(ops::Slice{0, sent.shape[1], sent.dtype}, bucket);
    sent_.push_back(
        {&sum, emit(ops::AllReduceStart{ops::Collective::kReduceScatter, sum.share.group()}, bucket), block_});
  }

  void finish_all() {
    while (!sent_.empty()) finish_oldest();
  }

 private:
  struct Sent {
    const State* sum;
    Value pending;
    int block;
  };

  Value read(const State& state) const {
    return Emitter{graph_, state.name}(StateRef{state.offset, state.stored_type()});
  }
  Value restart_flag() const { return options_.accumulates ? read(states_.at(kRestartSums)) : Value{}; }

  void round_into(const State& sum, Value term) const {
    const Value target = read(sum);
    const ops::RoundInto op{random_stream(options_.seed, sum.name), sum.share.index * target.shape().elements()};
    Emitter{graph_, sum.name}(op, target, term, options_.position, restart_flag());
  }

  void finish_oldest() {
    const State& sum = *sent_.front().sum;
    const Emitter emit{graph_, sum.name};
    const Value arrived = emit(ops::AllReduceWait{}, sent_.front().pending);
    sent_.pop_front();
    const TensorType own = f32(sum.stored_type().shape);
    if (sum.type.dtype == DType::kBF16) return round_into(sum, ops::own_share(emit, arrived, sum.share, own));

    Value so_far;
    if (const Value restart = restart_flag()) so_far = emit(ops::Accumulate{}, read(sum), Value{}, restart);
    graph_.homes[ops::own_share(emit, arrived, sum.share, own, so_far).id] = sum.offset;
  }

  Graph& graph_;
  const StateTable& states_;
  const ScatterOptions& options_;
  std::deque<Sent> sent_;
  int depth_ = -1;
  int block_ = 0;  // Counts the changes of depth_.
};

}  // namespace

std::vector<const State*> declare_matrix_sums(const Graph& graph, StateTable& states,
                                              std::vector<MatrixGradient>& gradients) {
  const std::vector<int> producer = graph.producers();
  std::ranges::stable_sort(gradients, {}, [&](const MatrixGradient& gradient) {
    int last = 0;
    for (const Value& term : gradient.summand.terms) last = std::max(last, producer[term.id]);
    return last;
  });
  std::vector<const State*> sums;
  sums.reserve(gradients.size());
  for (const auto& [parameter, summand] : gradients) {
    sums.push_back(&states.declare({.name = summand.name,
                                    .kind = StateKind::kSum,
                                    .type = parameter->type,
                                    .logical_shape = parameter->logical_shape,
                                    .share = parameter->share}));
  }
  return sums;
}

void scatter_gradients(Graph& graph, const StateTable& states, std::span<const MatrixGradient> gradients,
                       const ScatterOptions& options) {
  Scatterer scatterer(graph, states, options);
  add_up_terms(graph, gradients, std::bind_front(&Scatterer::make_room, &scatterer),
               std::bind_front(&Scatterer::send, &scatterer));
  scatterer.finish_all();
}

std::vector<Value> condense_gradients(Graph& graph, std::span<const MatrixGradient> gradients) {
  std::vector<Value> norms;
  add_up_terms(
      graph, gradients, [](const MatrixGradient& /*gradient*/) {},
      [&](const Complete& complete) {
        norms.push_back(Emitter{graph, complete.gradient->summand.name}(ops::BlockNorms{}, complete.value));
      });
  return norms;
}

}  // namespace lockstep
