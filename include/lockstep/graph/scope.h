#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "lockstep/core/random.h"
#include "lockstep/graph/graph.h"
#include "lockstep/graph/parameter_policy.h"
#include "lockstep/graph/state.h"

namespace lockstep {

class Scope;

/// A parameter, and the value by which a graph reads it.
struct ParameterUse {
  const State* master;
  Value value;
};

/// An f32 value that is summed over all micro-batches and ranks of a step, like a gradient.
struct StepSum {
  std::string name;
  Value term;
  /// Optional. Adds the nodes that apply the total to the update program; `control` is ops::PrepareUpdate's.
  std::function<void(const Scope& update, Value total, Value control)> apply;
};

/// An f32 sum over a micro-batch's real samples that a layer wants reported. With several elements it is a list.
struct LayerMetric {
  std::string name;
  Value sum;
};

/// Where batch norm takes its statistics from in training.
struct NormGroup {
  bool frozen = false;  ///< Use the running averages.
  int ranks = 1;        ///< Otherwise, use one micro-batch from each of this many ranks.
  int rank = 0;         ///< This rank's index in the group.
};

/// One graph under construction, with what its layers need to know and what they leave behind.
struct Builder {
  StateTable& states;
  bool training = false;
  DType precision = DType::kF32;  ///< The type of activations and working weights.
  std::uint64_t seed = 0;
  ParameterPolicy policy;
  int64_t loss_chunk = 0;     ///< The most tokens whose logits may exist at once; 0 is all.
  bool whole_layers = false;  ///< A layer's output is wanted, so none may run in chunks.
  NormGroup norm_group;

  Graph graph;
  std::vector<Segment> segments;  ///< In order, and none within another.
  std::vector<ParameterUse> parameters;
  std::vector<StepSum> step_sums;
  std::vector<Value> losses;  ///< See Scope::add_loss().
  std::vector<LayerMetric> metrics;
  std::set<std::string> blocks;  ///< The paths of the blocks so far. See Scope::block().
  int depth = 0;                 ///< The State::depth of a parameter that is declared now.
  bool is_in_block = false;
  bool builds_reference = false;  ///< Parameters that are learned are read as they were when training began.
  std::string needs_two_rows;     ///< The first layer, if any, that cannot train on a batch norm group of one sample.
};

/// A place in a model, such as "stage2.block0". Its path names nodes, parameters and random streams.
class Scope {
 public:
  explicit Scope(Builder& builder, std::string path = "") : builder_(&builder), path_(std::move(path)) {}

  Scope operator/(const std::string& name) const { return Scope(*builder_, path_.empty() ? name : path_ + "." + name); }

  const std::string& path() const { return path_; }
  Builder& builder() const { return *builder_; }
  bool training() const { return builder_->training; }
  DType precision() const { return builder_->precision; }
  RandomStream random() const { return random_stream(builder_->seed, path_); }

  Emitter emitter() const { return {builder_->graph, path_}; }

  /// Adds a node and returns all of its outputs.
  template <class T, class... Inputs>
  std::vector<Value> emit_all(T op, const Inputs&... inputs) const {
    return builder_->graph.add(path_, Op(std::move(op)), {inputs...});
  }

  /// Adds a node and returns its first output.
  template <class T, class... Inputs>
  Value emit(T op, const Inputs&... inputs) const {
    return emit_all(std::move(op), inputs...).front();
  }

  /// The state as it is at this point of the schedule; of a sharded state, this rank's share.
  Value read(const State& state) const { return emit(StateRef{state.offset, state.stored_type()}); }
  /// Declares the state, if it is new, and reads it.
  Value state(State state) const { return read(builder_->states.declare(std::move(state))); }
  /// A tensor that the host writes before a program runs, or reads after it.
  Value transfer(const std::string& name, const TensorType& type) const { return state({.name = name, .type = type}); }

  /// The first elements of a transfer tensor, for programs of several shapes that share it.
  Value transfer_part(const std::string& name, const TensorType& whole, const Shape& part) const {
    return emit(StateRef{builder_->states.declare({.name = name, .type = whole}).offset, {whole.dtype, part}});
  }

  /// Adds an f32[1] sum over the micro-batch's real samples to the loss that training minimises. Evaluation leaves it
  /// out.
  void add_loss(Value sum) const { builder_->losses.push_back(sum); }
  void add_metric(const std::string& name, Value sum) const { builder_->metrics.push_back({name, sum}); }

  /// Makes a segment of the nodes that `build` adds.
  void segment(Segment::Kind kind, const std::function<void()>& build) const {
    const auto begin = static_cast<int>(builder_->graph.nodes.size());
    build();
    builder_->segments.push_back({kind, begin, static_cast<int>(builder_->graph.nodes.size())});
  }

  /// Makes this scope the model's next block, for optimizer.layer_decay. `build` declares the block's parameters.
  void block(const std::function<void()>& build) const {
    builder_->blocks.insert(path_);
    builder_->depth = static_cast<int>(builder_->blocks.size());
    builder_->is_in_block = true;
    build();
    builder_->is_in_block = false;
    ++builder_->depth;
  }

 private:
  Builder* builder_;
  std::string path_;
};

}  // namespace lockstep
