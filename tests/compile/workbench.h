#pragma once

#include <gmock/gmock.h>

#include <cmath>
#include <map>
#include <string>
#include <vector>

#include "lockstep/backend/cpu/cpu_backend.h"
#include "lockstep/cluster/cluster.h"
#include "lockstep/compile/program.h"
#include "lockstep/graph/scope.h"
#include "lockstep/ops/all.h"
#include "lockstep/ops/views.h"
#include "lockstep/runtime/executor.h"

namespace lockstep {

using Floats = std::vector<float>;
using Values = std::vector<Value>;

/// An f32 graph under construction, with the inputs to run it on and a CPU to run it.
class Workbench {
 public:
  Value input(const std::string& name, const Shape& shape, Floats values = {}) {
    for (auto i = std::ssize(values); i < shape.elements(); ++i) {
      values.push_back(2 * unit_interval(random_stream(0, name).draw(0, i).word[0]) - 1);
    }
    inputs_[name] = std::move(values);
    return (scope / name).transfer(name, f32(shape));
  }

  Value emit(const std::string& path, const Op& op, const Values& inputs = {}) {
    return graph.add(path, op, inputs).front();
  }
  Value add(const Value& left, const Value& right) { return emit("add", Op(ops::Add{}), {left, right}); }
  Value gelu(const Value& x) { return emit("gelu", Op(ops::Gelu{}), {x}); }
  Value linear(const Value& x, const Value& weight) { return emit("linear", Op(ops::Linear{}), {x, weight}); }
  Value reshape(const Value& x, const Shape& shape) { return emit("reshape", Op(ops::Reshape{shape}), {x}); }
  Value fill(const Shape& shape, float value = 1) { return emit("fill", Op(ops::Fill{shape, value})); }

  /// The names of the ops that have kernels, in order.
  std::vector<std::string> kernels() const {
    std::vector<std::string> names;
    for (const Node& node : graph.nodes) {
      if (node.has_kernel()) names.emplace_back(node.op.name());
    }
    return names;
  }

  Program plan(const Values& results = {}) const { return plan_memory(graph, *backend, results); }

  /// Plans, verifies and runs the graph with dead memory poisoned.
  std::vector<Floats> run(const Values& results) const {
    const Program program = plan(results);
    verify(program, states.bytes());
    return run_unverified(program, /*poison=*/true);
  }

  std::vector<Floats> run_unverified(const Program& program, bool poison) const {
    Executor executor(*backend, states.bytes(), program.arena_bytes, poison);
    write_inputs(executor);
    executor.load(program)->run();
    std::vector<Floats> results;
    results.reserve(program.results.size());
    for (const Value& result : program.results) results.push_back(read(executor, program.values[result.id]));
    return results;
  }

  void write_inputs(Executor& executor) const {
    for (const auto& [name, values] : inputs_) executor.write(states.at(name), std::as_bytes(std::span(values)));
  }

  static Floats read(Executor& executor, const Region& region) {
    Floats values(region.bytes / sizeof(float));
    executor.read(region, std::as_writable_bytes(std::span(values)));
    return values;
  }

  Cluster cluster;
  std::unique_ptr<Backend> backend = cpu::make_backend({}, cluster);
  StateTable states;
  Builder builder{states};
  Graph& graph = builder.graph;
  Scope scope{builder};

 private:
  std::map<std::string, Floats> inputs_;
};

class GraphTest : public testing::Test, public Workbench {};

/// The message of the Error that `action` throws.
inline std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace lockstep
