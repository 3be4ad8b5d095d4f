#include "lockstep/selftest/example.h"

#include <algorithm>
#include <cmath>

#include "lockstep/core/random.h"
#include "lockstep/core/small_floats.h"
#include "lockstep/ops/elementwise.h"
#include "lockstep/ops/views.h"
#include "selftest/standard_normal.h"

namespace lockstep::selftest {
namespace {

double round_to(DType dtype, double value) {
  return is_floating(dtype) ? rounded_to(dtype, static_cast<float>(value)) : std::round(value);
}

}  // namespace

Filler normal(double mean, double deviation) {
  return [=](int64_t /*index*/, double z) { return mean + deviation * z; };
}

Filler above(double least) {
  return [=](int64_t /*index*/, double z) { return least + std::abs(z); };
}

Filler integers_below(int64_t count) {
  return [=](int64_t /*index*/, double z) { return static_cast<double>(std::llround(std::abs(z) * 1e9) % count); };
}

Filler cycle(std::vector<double> values) {
  return [values = std::move(values)](int64_t index, double /*z*/) { return values[index % std::ssize(values)]; };
}

Example::Example(const std::function<void(Example&)>& build, DType precision, Placement placement)
    : precision_(precision), placement_(placement) {
  build(*this);
}

Value Example::input(const std::string& name, const TensorType& type, Filler filler) {
  return add_input(name, type, std::move(filler), false, inputs_.empty());
}

Value Example::variable(const std::string& name, const TensorType& type, Filler filler) {
  return add_input(name, type, std::move(filler), true, inputs_.empty());
}

void Example::output(const std::string& name, const Value& value) { outputs_.push_back({name, value, {}}); }

void Example::seed(const std::string& name, const Value& value, Filler filler) {
  const Value gradient = add_input(gradient_name(name), value.type, std::move(filler), false, outputs_.empty());
  outputs_.push_back({name, value, gradient});
}

std::vector<Value> Example::emit_all(const Op& op, std::vector<Value> inputs) {
  return graph_.add(std::string(op.name()), op, std::move(inputs));
}

Value Example::emit(const Op& op, std::vector<Value> inputs) { return emit_all(op, std::move(inputs)).front(); }

Tensors Example::draw_inputs() const {
  Tensors tensors;
  for (const Input& input : inputs_) {
    const RandomStream stream = random_stream(input.value.shape().elements(), input.state->name);
    std::vector<double>& values = tensors[input.state->name];
    for (int64_t index = 0; index < input.value.shape().elements(); ++index) {
      values.push_back(round_to(input.value.dtype(), input.filler(index, standard_normal(stream.draw(0, index)))));
    }
  }
  return tensors;
}

Value Example::add_input(const std::string& name, const TensorType& type, Filler filler, bool differentiated,
                         bool first) {
  const State& state = states_.declare({.name = name, .type = type});
  const Value stored = read(state);
  inputs_.push_back({&state, stored, std::move(filler), differentiated});

  // Either way the state has a single use, so the shares of its gradient are summed in the graph, where they can fuse.
  const bool in_arena = placement_ == Placement::kArena || (placement_ == Placement::kFirstInState && !first);
  if (!in_arena || !is_floating(type.dtype)) return emit(Op(ops::Reshape{type.shape}), {stored});
  const Value zeros = read(states_.declare({.name = name + ".zeros", .type = type}));
  return emit(Op(ops::Add{}), {stored, zeros});
}

Value Example::read(const State& state) { return emit(Op(StateRef{state.offset, state.type})); }

}  // namespace lockstep::selftest
