#include "lockstep/ops/gram.h"

namespace lockstep::ops {
namespace {

/// Checks the inputs that FoldNorm and its gradient share, and returns the shape [C, w].
template <class Self>
Shape check_folding(const InputTypes& in) {
  const Shape& weight = in.floating(Self::kWeight, "the weight", 2).shape;
  for (const int slot : {Self::kWeight, Self::kProjected}) in.expect(slot, "a matrix", f32(weight));
  in.expect(Self::kMean, "the mean", f32({weight[1]}));
  in.expect(Self::kRealRows, "the count of real rows", i32({1}));
  in.expect(Self::kGain, "the gain", f32({weight[0]}));
  return weight;
}

}  // namespace

Types Covariance::infer(const InputTypes& in) const {
  const Shape& weight = in.floating(kWeight, "the weight").shape;
  const int64_t width = weight.back();
  in.expect(kRealRows, "the count of real rows", i32({1}));
  return {in.expect(kGram, "the Gram matrix", f32({width, width})), in.expect(kSums, "the sums", f32({width})),
          f32({weight.rows(), width})};
}

Types FoldNorm::infer(const InputTypes& in) const {
  const Shape weight = check_folding<FoldNorm>(in);
  const int64_t channels = weight[0];
  return {{dtype, weight}, in.expect(kBias, "the bias", f32({channels})), f32({2, channels}), f32({2 * channels + 1})};
}

Types FoldNormGrad::infer(const InputTypes& in) const {
  const Shape weight = check_folding<FoldNormGrad>(in);
  in.expect(kStatistics, "the statistics", f32({2, weight[0]}));
  const TensorType per_channel = in.expect(kSums, "the sums", f32({weight[0]}));
  return {f32({weight[0], 1, 1, weight[1]}), per_channel, per_channel, in.expect(kProduct, "the product", f32(weight))};
}

Types StatisticsGrad::infer(const InputTypes& in) const {
  const auto& [dtype, folded] = in.floating(kFolded, "the folded weight", 2);
  in.expect(kRealRows, "the count of real rows", i32({1}));
  in.expect(kDbias, "the bias's gradient", f32({folded[0]}));
  return {{dtype, in.expect(kMatrix, "the matrix", f32({folded[1], folded[1]})).shape},
          in.expect(kMean, "the mean", f32({folded[1]}))};
}

Types ClearPadding::infer(const InputTypes& in) const {
  in.expect(kRealRows, "the count of real rows", i32({1}));
  return {in.floating(kX, "the input")};
}

}  // namespace lockstep::ops
