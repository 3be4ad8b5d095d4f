#include "lockstep/ops/layout.h"

#include "lockstep/graph/backward.h"

namespace lockstep::ops {

Types SwapAxes::infer(const InputTypes& in) const {
  const auto& [dtype, shape] = in.floating(kX, "the input", 4);
  return {{dtype, {shape[0], shape[2], shape[1], shape[3]}}};
}

void SwapAxes::differentiate(Backward& backward) const {
  backward.contribute(kX, backward.emit(*this, backward.gradient(kY)));
}

Types Slice::infer(const InputTypes& in) const {
  const auto& [dtype, shape] = in.floating(kX, "the input", 3);
  const TensorType y{dtype, {shape[0], length, shape[2]}};
  in.allow(kAddend, "the addend", y);
  return {y};
}

void Slice::differentiate(Backward& backward) const {
  backward.contribute(kX, backward.emit(Slice{-first, backward.input(kX).shape()[1]}, backward.gradient(kY)));
}

}  // namespace lockstep::ops
