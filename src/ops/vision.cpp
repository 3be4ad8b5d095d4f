#include "lockstep/ops/vision.h"

#include "lockstep/graph/backward.h"
#include "lockstep/ops/elementwise.h"

namespace lockstep::ops {

Types ScaleSamples::infer(const InputTypes& in) const {
  const TensorType& x = in.floating(kX, "the input");
  in.expect(kFactors, "the factors", f32({x.shape[0], 1}));
  in.allow(kResidual, "the residual", x);
  return {x};
}

void ScaleSamples::differentiate(Backward& backward) const {
  const Value dy = backward.gradient(kY);
  const Value gated = relu ? backward.emit(ReluGrad{}, dy, backward.output(kY)) : dy;
  backward.contribute(kResidual, gated);
  backward.contribute(kX, backward.emit(ScaleSamples{}, gated, backward.input(kFactors)));
}

Types Erase::infer(const InputTypes& in) const {
  const TensorType& x = in.floating(kX, "the input", 4);
  in.expect(kBoxes, "the boxes", i32({x.shape[0], 4}));
  in.expect(kPositions, "the positions", i64({x.shape[0]}));
  return {x};
}

Types ResizePositions::infer(const InputTypes& in) const {
  const auto& [dtype, shape] = in.floating(kTable, "the table", 2);
  in.expect(kTable, "the table", {dtype, {1 + rows * columns, shape.back()}});
  return {{dtype, {1 + new_rows * new_columns, shape.back()}}};
}

}  // namespace lockstep::ops
