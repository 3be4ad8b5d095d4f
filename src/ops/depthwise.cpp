#include "lockstep/ops/depthwise.h"

#include "lockstep/core/error.h"
#include "lockstep/graph/backward.h"
#include "lockstep/ops/linear.h"
#include "lockstep/ops/views.h"

namespace lockstep::ops {

Types Depthwise::infer(const InputTypes& in) const {
  const TensorType& x = in.floating(kX, "the input", 4);
  if (size % 2 == 0) refuse("the filters' size must be odd, got {}", size);
  in.expect(kFilters, "the filters", {x.dtype, {int64_t{size} * size, x.shape.back()}});
  in.allow(kBias, "the bias", f32({x.shape.back()}));
  return {x};
}

void Depthwise::differentiate(Backward& backward) const {
  const Value dy = backward.gradient(kY);
  const Value x = backward.input(kX);
  const Value filters = backward.input(kFilters);
  const Value shares = backward.emit(DepthwiseGradFilters{size}, flipped ? x : dy, flipped ? dy : x);
  backward.contribute(kFilters, backward.emit(Reshape{filters.shape()}, backward.emit(ColumnSum{}, shares)));
  backward.contribute(kBias, backward.emit(ColumnSum{}, dy));
  backward.contribute(kX, backward.emit(Depthwise{size, !flipped}, dy, filters));
}

Types DepthwiseGradFilters::infer(const InputTypes& in) const {
  const Shape& shape = in.expect(kDy, "the gradient", in.floating(kX, "the input", 4)).shape;
  return {f32({shape[0], int64_t{size} * size * shape.back()})};
}

}  // namespace lockstep::ops
