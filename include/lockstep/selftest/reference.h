#pragma once

#include <functional>
#include <map>
#include <string_view>
#include <vector>

#include "lockstep/selftest/example.h"
#include "lockstep/selftest/tape.h"

/// Naive fp64 ops, written from the definitions in lockstep/ops. They share no arithmetic with any kernel.
namespace lockstep::selftest {

using Reals = std::vector<Real>;

/// One node, as its reference sees it. The outputs start as zeros; what is left out is empty.
struct Call {
  const Node& node;
  std::vector<Reals> in;
  std::vector<Reals> out;

  bool has(int input) const { return !in[input].empty(); }
  const Shape& shape(int input) const { return node.inputs[input].shape(); }
  int64_t integer(int input, int64_t element = 0) const { return static_cast<int64_t>(in[input][element].value); }

  template <class T>
  const T& op() const {
    return *node.op.as<T>();
  }
};

/// The references by op name. Gradient ops have none, because the tape differentiates. A reference ignores its op's
/// addend and peak.
using References = std::map<std::string_view, std::function<void(Call&)>>;

double largest_magnitude(const Reals& values);

/// The example's outputs.
Tensors evaluate(const Example& example, const Tensors& inputs, const References& references);

/// The example's outputs, and its variables' gradients under their gradient_name().
Tensors evaluate_with_gradients(const Example& example, const Tensors& inputs, const References& references);

}  // namespace lockstep::selftest
