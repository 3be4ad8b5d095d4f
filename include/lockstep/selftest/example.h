#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "lockstep/compile/fusions.h"
#include "lockstep/graph/graph.h"
#include "lockstep/graph/state.h"

namespace lockstep::selftest {

/// Tensors on the host, by name. A double holds an element of any type exactly.
using Tensors = std::map<std::string, std::vector<double>>;

/// Gives an input's element from its index and a standard normal number that is drawn for it.
using Filler = std::function<double(int64_t index, double normal)>;

Filler normal(double mean = 0, double deviation = 1);
/// Between `least` and about `least` + 4.
Filler above(double least);
/// Evenly among 0 to `count` - 1.
Filler integers_below(int64_t count);
/// The values in turn, over and over.
Filler cycle(std::vector<double> values);

/// Where the floating inputs lie. A kernel may overwrite one in the arena but never a state, so together these make
/// each op run both in place and not.
enum class Placement : std::uint8_t {
  kState,
  kArena,
  kFirstInState,  ///< The first input and the first output's gradient are states, and the rest are in the arena.
};

inline constexpr std::array kPlacements{Placement::kState, Placement::kArena, Placement::kFirstInState};

/// A small forward graph, with the inputs to feed it and the values to compare.
class Example {
 public:
  struct Input {
    const State* state;
    Value value;
    Filler filler;
    bool differentiated;
  };

  struct Output {
    std::string name;
    Value value;
    Value gradient;  ///< Optional. Comes from the input named gradient_name(name).
  };

  Example(const std::function<void(Example&)>& build, DType precision, Placement placement = Placement::kState);
  Example(const Example&) = delete;
  Example& operator=(const Example&) = delete;

  DType precision() const { return precision_; }
  /// The type of an activation or a working weight.
  TensorType working(const Shape& shape) const { return {precision_, shape}; }

  Value input(const std::string& name, const TensorType& type, Filler filler = normal());
  /// An input whose gradient is compared.
  Value variable(const std::string& name, const TensorType& type, Filler filler = normal());

  void output(const std::string& name, const Value& value);
  /// An output from which the backward pass starts, with the gradient that `filler` gives.
  void seed(const std::string& name, const Value& value, Filler filler = normal());

  /// Adds a node and returns all of its outputs.
  std::vector<Value> emit_all(const Op& op, std::vector<Value> inputs = {});
  Value emit(const Op& op, std::vector<Value> inputs = {});

  /// Has the backend run the example as a job with these rewrites would. The reference stays the plain graph's.
  void rewrite_with(Rewrites rewrites) { rewrites_ = std::move(rewrites); }
  const Rewrites& rewrites() const { return rewrites_; }

  /// Every call gives the same values, already rounded to their types.
  Tensors draw_inputs() const;

  const Graph& graph() const { return graph_; }
  const StateTable& states() const { return states_; }
  const std::vector<Input>& inputs() const { return inputs_; }
  const std::vector<Output>& outputs() const { return outputs_; }

 private:
  Value add_input(const std::string& name, const TensorType& type, Filler filler, bool differentiated, bool first);
  Value read(const State& state);

  DType precision_;
  Placement placement_;
  Graph graph_;
  Rewrites rewrites_;
  StateTable states_;
  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
};

inline std::string gradient_name(const std::string& name) { return "d" + name; }

}  // namespace lockstep::selftest
