#include "lockstep/ops/layout.h"

#include <algorithm>

#include "lockstep/core/error.h"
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
  const TensorType& x = in.floating(kX, "the input");
  if (x.shape.rank() < 2) refuse("the input must have at least 2 axes, got {}", to_string(x));
  const TensorType y{dtype == DType::kAbsent ? x.dtype : dtype,
                     x.shape.without_front().without_front().prepended(length).prepended(x.shape[0])};
  in.allow(kAddend, "the addend", y);
  return {y};
}

void Slice::differentiate(Backward& backward) const {
  const Value x = backward.input(kX);
  const Value dy = backward.gradient(kY);
  const bool changes_nothing = first == 0 && factor == 1 && x.type == dy.type;
  backward.contribute(kX, changes_nothing ? dy : backward.emit(Slice{-first, x.shape()[1], x.dtype(), factor}, dy));
}

SliceLayout::SliceLayout(const Slice& op, const Shape& x, bool over_addend)
    : x_size(x.elements() / x[0]),
      y_size(x_size / x[1] * op.length),
      shift(x_size / x[1] * op.first),
      begin(over_addend || !op.pads ? std::clamp<int64_t>(-shift, 0, y_size) : 0),
      end(over_addend || !op.pads ? std::clamp(x_size - shift, begin, y_size) : y_size) {}

}  // namespace lockstep::ops
