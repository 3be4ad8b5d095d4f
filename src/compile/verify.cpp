#include <algorithm>
#include <array>
#include <deque>
#include <limits>
#include <map>

#include "lockstep/compile/program.h"
#include "lockstep/core/error.h"
#include "lockstep/graph/state.h"
#include "lockstep/ops/reduction.h"

namespace lockstep {
namespace {

bool overlap(const Region& a, const Region& b) {
  return a.block == b.block && std::max(a.offset, b.offset) < std::min(a.offset + a.bytes, b.offset + b.bytes);
}

/// A number for each byte of the two blocks, at first 0. Only the offsets at which the number changes are stored.
class ByteMarks {
 public:
  void set(const Region& region, int mark) {
    if (region.bytes == 0) return;
    std::map<int64_t, int>& steps = steps_[static_cast<int>(region.block)];
    const auto next = steps.upper_bound(region.offset + region.bytes);
    const int mark_after = std::prev(next)->second;
    steps.erase(steps.lower_bound(region.offset), next);
    steps.insert({{region.offset, mark}, {region.offset + region.bytes, mark_after}});
  }

  int highest(const Region& region) const {
    const std::map<int64_t, int>& steps = steps_[static_cast<int>(region.block)];
    int mark = 0;
    if (region.bytes == 0) return mark;
    for (auto step = std::prev(steps.upper_bound(region.offset));
         step != steps.end() && step->first < region.offset + region.bytes; ++step) {
      mark = std::max(mark, step->second);
    }
    return mark;
  }

 private:
  static std::map<int64_t, int> all_zero() { return {{std::numeric_limits<int64_t>::min(), 0}}; }

  std::array<std::map<int64_t, int>, 2> steps_{all_zero(), all_zero()};
};

/// Walks through a program, keeping track of the node that last wrote each byte. Nodes are counted from 1.
class Verifier {
 public:
  Verifier(const Program& program, int64_t persistent_bytes)
      : program_(program), persistent_bytes_(persistent_bytes), producers_(program.graph.value_count) {}

  void visit(const Node& node, const Region& workspace) {
    if (node.op.as<ops::AllReduceWait>() != nullptr) finish_all_reduce(node);
    check_inputs(node, workspace);
    check_outputs(node, workspace);

    ++nodes_visited_;
    writers_.set(workspace, nodes_visited_);
    for (const Value& output : node.outputs) {
      if (!output) continue;
      if (node.has_kernel()) writers_.set(region(output), nodes_visited_);
      producers_[output.id] = nodes_visited_;
    }
    if (node.op.as<ops::AllReduceStart>() != nullptr) {
      being_reduced_.push_back(node.outputs.front());
      in_flight_.set(region(being_reduced_.back()), 1);
    }
  }

  void finish() const {
    if (!being_reduced_.empty()) fail("an all-reduce is started but never waited for");
    for (const Value& result : program_.results) {
      if (!is_intact(result)) fail("a result is overwritten before the program ends");
    }
  }

 private:
  const Region& region(const Value& value) const { return program_.values[value.id]; }

  /// Whether a value's bytes are still as its producer left them.
  bool is_intact(const Value& value) const {
    return producers_[value.id] > 0 && writers_.highest(region(value)) <= producers_[value.id];
  }

  void finish_all_reduce(const Node& wait) {
    if (being_reduced_.empty() || being_reduced_.front().id != wait.inputs.front().id) {
      fail("it does not wait for the oldest all-reduce");
    }
    in_flight_.set(region(being_reduced_.front()), 0);
    being_reduced_.pop_front();
  }

  void check_access(const Region& accessed) const {
    const int64_t limit = accessed.block == Block::kArena ? program_.arena_bytes : persistent_bytes_;
    if (accessed.offset < 0 || accessed.offset + accessed.bytes > limit) fail("a tensor lies outside its block");
    if (accessed.offset % kTensorAlignment != 0) fail("a tensor is not aligned");
    if (in_flight_.highest(accessed) > 0) fail("it touches a bucket during its all-reduce");
  }

  void check_inputs(const Node& node, const Region& workspace) const {
    check_access(workspace);
    for (int slot = 0; slot < std::ssize(node.inputs); ++slot) {
      const Value& input = node.inputs[slot];
      if (!input) continue;
      if (!is_intact(input)) fail("input {} is overwritten, or not yet written, when it is read", slot);
      if (overlap(region(input), workspace)) fail("input {} overlaps the workspace", slot);
      check_access(region(input));
    }
  }

  void check_outputs(const Node& node, const Region& workspace) const {
    for (int slot = 0; slot < std::ssize(node.outputs); ++slot) {
      if (!node.outputs[slot]) continue;
      const Region& written = region(node.outputs[slot]);
      check_access(written);
      if (written.bytes != node.outputs[slot].type.bytes()) fail("output {} has a region of the wrong size", slot);
      if (overlap(written, workspace)) fail("output {} overlaps the workspace", slot);
      for (int other = 0; other < slot; ++other) {
        if (node.outputs[other] && overlap(written, region(node.outputs[other]))) fail("two outputs overlap");
      }
      check_sharing(node, slot);
    }
  }

  /// An output shares memory with an input, or lies in the persistent block, only as its op declares.
  void check_sharing(const Node& node, int output) const {
    const Region& written = region(node.outputs[output]);
    if (const auto* state = node.op.as<StateRef>()) {
      if (written.block != Block::kPersistent || written.offset != state->offset) fail("it is not where its state is");
      return;
    }
    bool follows_input = false;
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      if (!node.inputs[input]) continue;
      const Region& read = region(node.inputs[input]);
      const auto aliases = node.op.aliases();
      const auto alias =
          std::ranges::find_if(aliases, [&](const Alias& a) { return a.output == output && a.input == input; });
      const bool must_share = alias != aliases.end() && alias->kind != Alias::Kind::kMayOverwrite;
      if (must_share && read != written) fail("output {} must lie where input {} does", output, input);
      if (overlap(read, written) && (alias == aliases.end() || read != written)) {
        fail("output {} overlaps input {}", output, input);
      }
      follows_input |= must_share;
    }
    if (const auto home = program_.graph.homes.find(node.outputs[output].id); home != program_.graph.homes.end()) {
      if (written.block != Block::kPersistent || written.offset != home->second)
        fail("output {} is not at its home", output);
      return;
    }
    if (written.block == Block::kPersistent && !follows_input) fail("output {} overwrites state", output);
  }

  const Program& program_;
  int64_t persistent_bytes_;
  int nodes_visited_ = 0;
  std::vector<int> producers_;  // By value id; 0 until the value is made.
  ByteMarks writers_;
  std::deque<Value> being_reduced_;
  ByteMarks in_flight_;  // 1 for the bytes of the gradient buckets that are being reduced.
};

}  // namespace

void verify(const Program& program, int64_t persistent_bytes) {
  Verifier verifier(program, persistent_bytes);
  for (std::size_t index = 0; index < program.graph.nodes.size(); ++index) {
    const Node& node = program.graph.nodes[index];
    at_place(fmt::format("{}: the memory plan is wrong for {}", node.path, node.op.name()),
             [&] { verifier.visit(node, program.workspaces[index]); });
  }
  verifier.finish();
}

}  // namespace lockstep
