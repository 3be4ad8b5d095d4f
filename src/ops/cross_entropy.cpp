#include "lockstep/ops/cross_entropy.h"

#include <algorithm>

#include "lockstep/core/error.h"
#include "lockstep/graph/backward.h"

namespace lockstep::ops {

Types CrossEntropy::infer(const InputTypes& in) const {
  const TensorType& logits = in.floating(kLogits, "logits");
  if (classes < 1 || classes > logits.shape.back()) refuse("{} cannot hold {} classes", to_string(logits), classes);
  const Shape rows = logits.shape.without_back();
  const Shape& given = in[kLabels].shape;
  const bool flat = first_label > 0 || given.rank() == 1;
  in.expect(kLabels, "labels", i32(flat ? Shape{std::max(given.elements(), first_label + rows.elements())} : rows));
  return {f32(rows), f32({1}), f32({1}), f32(rows)};
}

void CrossEntropy::differentiate(Backward& backward) const {
  backward.contribute(kLogits,
                      backward.emit(CrossEntropyGrad{classes, smoothing, first_label}, backward.gradient(kLoss),
                                    backward.input(kLogits), backward.input(kLabels), backward.output(kLogSumExp)));
}

Types CrossEntropyGrad::infer(const InputTypes& in) const {
  in.expect(kDloss, "the gradient", in[kLogSumExp]);
  return {in[kLogits]};
}

Types CrossEntropyWithGrad::infer(const InputTypes& in) const {
  Types types = loss.infer(in);
  in.expect(kDloss, "the gradient", types[kLoss]);
  types.push_back(in[kLogits]);
  return types;
}

Types BinaryCrossEntropy::infer(const InputTypes& in) const {
  const Shape& shape = in.floating(kLogits, "logits", 2).shape;
  in.expect(kTargets, "targets", f32(shape));
  in.expect(kLabels, "labels", i32({shape[0]}));
  return {f32({shape[0]})};
}

void BinaryCrossEntropy::differentiate(Backward& backward) const {
  backward.contribute(kLogits,
                      backward.emit(BinaryCrossEntropyGrad{*this}, backward.input(kLogits), backward.input(kTargets),
                                    backward.input(kLabels), backward.gradient(kLoss)));
}

Types BinaryCrossEntropyGrad::infer(const InputTypes& in) const {
  in.expect(kDloss, "the gradient", loss.infer(in).front());
  return {in[kLogits]};
}

Types SumRows::infer(const InputTypes& in) const {
  in.allow(kWeights, "the weights", in.expect(kX, "the input", f32(in[kX].shape)));
  return {f32({1})};
}

void SumRows::differentiate(Backward& backward) const {
  backward.contribute(
      kX, backward.emit(SumRowsGrad{backward.input(kX).shape()}, backward.gradient(kSum), backward.input(kWeights)));
}

Types SumRowsGrad::infer(const InputTypes& in) const {
  in.expect(kDsum, "the gradient", f32({1}));
  in.allow(kWeights, "the weights", f32(rows));
  return {f32(rows)};
}

}  // namespace lockstep::ops
