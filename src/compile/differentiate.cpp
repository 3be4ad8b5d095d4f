#include "lockstep/compile/differentiate.h"

#include <algorithm>

#include "lockstep/core/error.h"
#include "lockstep/graph/backward.h"
#include "lockstep/ops/elementwise.h"
#include "lockstep/ops/layout.h"
#include "lockstep/ops/views.h"

namespace lockstep {
namespace {

/// For each value id, whether a gradient can flow from it to a source.
std::vector<bool> find_dependents(const Graph& graph, std::span<const Value> sources) {
  std::vector<bool> depends(graph.value_count);
  for (const Value& source : sources) depends[source.id] = true;
  for (const Node& node : graph.nodes) {
    if (node.op.as<ops::StopGradient>() != nullptr) continue;
    if (std::ranges::none_of(node.inputs, [&](const Value& input) { return input && depends[input.id]; })) continue;
    for (const Value& output : node.outputs) {
      if (is_floating(output.dtype())) depends[output.id] = true;
    }
  }
  return depends;
}

/// Goes back through the forward pass. Gradients are kept by the forward value's id, even where the rules read a copy.
class BackwardPass {
 public:
  BackwardPass(Graph& graph, std::span<const Value> sources)
      : graph_(graph),
        depends_(find_dependents(graph, sources)),
        is_source_(graph.value_count),
        terms_(graph.value_count),
        copies_(graph.value_count) {
    for (const Value& source : sources) is_source_[source.id] = true;
  }

  const std::vector<Value>& terms_of(const Value& source) const { return terms_[source.id]; }
  Value latest(const Value& value) const { return value && copies_[value.id] ? copies_[value.id] : value; }

  void contribute(const Value& value, const Value& gradient, const std::string& path) {
    if (!value || !gradient || !depends_[value.id]) return;
    std::vector<Value>& known = terms_[value.id];
    if (known.empty() || is_source_[value.id]) {
      known.push_back(gradient);
    } else {
      known.front() = graph_.add(path, Op(ops::Add{}), {known.front(), gradient}).front();
    }
  }

  /// Runs the segment again. From here on the rules read the copies, so the originals die in the forward pass.
  void replay(const Segment& segment) {
    const bool reversible = segment.kind == Segment::Kind::kReversible;
    for (int index = segment.begin; index < segment.end - (reversible ? 1 : 0); ++index) {
      const Node node = graph_.nodes[index];
      // An integer result is a decision, such as a hash bucket, which a rebuilt input's rounding could change.
      if (node.inputs.empty() || !is_floating(node.outputs.front().dtype())) continue;
      const std::vector<Value> copies = graph_.add(node.path, node.op, latest(node.inputs));
      for (std::size_t slot = 0; slot < copies.size(); ++slot) {
        if (copies[slot]) copies_[node.outputs[slot].id] = copies[slot];
      }
    }
    if (reversible) undo(graph_.nodes[segment.end - 1]);
  }

  void visit(Node node) {
    std::vector<Value> gradients;
    for (const Value& output : node.outputs) {
      const bool flows = output && !is_source_[output.id] && !terms_[output.id].empty();
      gradients.push_back(flows ? terms_[output.id].front() : Value{});
    }
    if (std::ranges::none_of(gradients, [](const Value& gradient) { return static_cast<bool>(gradient); })) return;

    Backward backward(graph_, {node.op, latest(node.inputs), latest(node.outputs), node.path}, gradients);
    if (!node.op.differentiate(backward)) fail("{}: {} has no gradient", node.path, node.op.name());
    if (const auto addend = node.op.addend_slot()) backward.contribute(*addend, gradients.front());
    for (std::size_t slot = 0; slot < node.inputs.size(); ++slot) {
      contribute(node.inputs[slot], backward.input_gradients()[slot], node.path);
    }
  }

 private:
  std::vector<Value> latest(std::vector<Value> values) const {
    for (Value& value : values) value = latest(value);
    return values;
  }

  /// Rebuilds the stream to which a node has added a branch, by taking the branch off again.
  void undo(Node sum) {
    using ops::Slice;
    if (sum.op.as<Slice>() == nullptr || !sum.inputs[Slice::kAddend]) {
      fail("{}: a reversible segment must end in a slice with an addend", sum.path);
    }
    Slice difference = *sum.op.as<Slice>();
    difference.factor = -difference.factor;
    copies_[sum.inputs[Slice::kAddend].id] =
        graph_.add(sum.path, Op(difference), latest({sum.inputs[Slice::kX], sum.outputs.front()})).front();
  }

  Graph& graph_;
  const std::vector<bool> depends_;
  std::vector<bool> is_source_;
  std::vector<std::vector<Value>> terms_;  // Only a source ever has more than one.
  std::vector<Value> copies_;
};

}  // namespace

std::vector<std::vector<Value>> differentiate(Graph& graph, std::span<const GradientSeed> seeds,
                                              std::span<const Value> sources, std::span<const Segment> replayed,
                                              std::span<Value* const> read_late, std::span<Value> watched) {
  const int forward_nodes = static_cast<int>(graph.nodes.size());
  BackwardPass pass(graph, sources);
  for (const GradientSeed& seed : seeds) pass.contribute(seed.value, seed.gradient, "loss");

  auto segment = replayed.rbegin();
  for (int index = forward_nodes - 1; index >= 0; --index) {
    if (segment != replayed.rend() && segment->end == index + 1) pass.replay(*segment++);
    pass.visit(graph.nodes[index]);
  }

  for (Value* value : read_late) *value = pass.latest(*value);
  for (Value& value : watched) value = pass.terms_of(value).empty() ? Value{} : pass.terms_of(value).front();
  std::vector<std::vector<Value>> result;
  for (const Value& source : sources) result.push_back(pass.terms_of(source));
  return result;
}

}  // namespace lockstep
