#include "lockstep/ops/layer_norm.h"

#include "lockstep/core/error.h"
#include "lockstep/graph/backward.h"

namespace lockstep::ops {

Types LayerNorm::infer(const InputTypes& in) const {
  const TensorType& x = in.floating(kX, "the input");
  in.expect(kGain, "the gain", f32({x.shape.back()}));
  in.allow(kBias, "the bias", f32({x.shape.back()}));
  return {x, f32({x.shape.rows(), 2}), only_if(takes_peak, f32({1}))};
}

void LayerNorm::differentiate(Backward& backward) const {
  const Value dy = backward.gradient(kY);
  const Value x = backward.input(kX);
  const Value statistics = backward.output(kStatistics);

  // Two nodes, so that pruning drops the column reduction when the parameters are frozen.
  const auto parameters = backward.emit_all(LayerNormGradParameters{}, dy, x, statistics);
  backward.contribute(kGain, parameters[LayerNormGradParameters::kDgain]);
  backward.contribute(kBias, parameters[LayerNormGradParameters::kDbias]);
  backward.contribute(kX, backward.emit(LayerNormGradInput{centres}, dy, x, statistics, backward.input(kGain)));
}

Types LayerNormGradInput::infer(const InputTypes& in) const {
  in.allow(kAddend, "the addend", in[kX]);
  return {in.expect(kDy, "the gradient", in[kX]), only_if(takes_peak, f32({1}))};
}

Types LayerNormGradParameters::infer(const InputTypes& in) const {
  const TensorType per_column = f32({in.expect(kDy, "the gradient", in[kX]).shape.back()});
  return {per_column, per_column};
}

Types LayerNormGrad::infer(const InputTypes& in) const {
  const TensorType& x = in.floating(kX, "the input");
  if (!takes(x)) refuse("the rows of {} do not suit one pass", to_string(x));
  in.allow(kResidual, "the residual", x);
  const TensorType per_column = f32({x.shape.back()});
  return {in.expect(kDy, "the gradient", x), per_column, per_column, only_if(sums_columns, per_column),
          only_if(takes_peak, f32({1}))};
}

}  // namespace lockstep::ops
