#pragma once

#include <array>

#include "lockstep/graph/op.h"

/// The small ops between the matrix products of compile/gram_norm.cpp, which has the formulas. A batch norm follows
/// y = x W', for x [n, w] and W [C, w]. Only `real_rows` i32[1] samples, of `pixels` rows each, count towards n.
namespace lockstep::ops {

/// From the Gram matrix x'x f32[w, w] and x's column sums f32[w], to the covariance S f32[w, w] and the mean m f32[w].
/// Also gives W in f32.
struct Covariance {
  static constexpr std::string_view kName = "covariance";
  enum Input { kGram, kSums, kWeight, kRealRows, kInputs };
  enum Output { kCovariance, kMean, kWideWeight };

  int64_t pixels = 1;

  Types infer(const InputTypes& in) const;
};

/// From W and `projected` = W S, f32[C, w] each, to the weight F [C, w] in `dtype` and the shift f32[C] with which one
/// product gives the normalized y. `statistics` and `moments` are BatchNorm's.
struct FoldNorm {
  static constexpr std::string_view kName = "fold_norm";
  enum Input { kWeight, kProjected, kMean, kRealRows, kGain, kBias, kInputs };
  enum Output { kFolded, kShift, kStatistics, kMoments };

  int64_t pixels = 1;
  float epsilon = 1e-5F;
  DType dtype = DType::kF32;

  Types infer(const InputTypes& in) const;
};

/// From `product` = g'x f32[C, w] and g's column sums f32[C], where g is the normalized y's gradient, to the gradients
/// of the convolution's weight f32[C, 1, 1, w], the gain and the bias. `sloped` f32[C, w] is diag(b) W.
struct FoldNormGrad {
  static constexpr std::string_view kName = "fold_norm_grad";
  enum Input { kWeight, kProjected, kMean, kRealRows, kGain, kStatistics, kProduct, kSums, kInputs };
  enum Output { kDweight, kDgain, kDbias, kSloped };

  int64_t pixels = 1;

  Types infer(const InputTypes& in) const;
};

/// From M f32[w, w], to M in F's type and a shift f32[w]. The gradient that reaches x through the batch's statistics is
/// then the linear layer x M' + shift.
struct StatisticsGrad {
  static constexpr std::string_view kName = "statistics_grad";
  enum Input { kMatrix, kFolded, kMean, kRealRows, kDbias, kInputs };
  enum Output { kRounded, kShift };

  int64_t pixels = 1;

  Types infer(const InputTypes& in) const;
};

/// Zeroes the samples of x [N, ...] after the first `real_rows`.
struct ClearPadding {
  static constexpr std::string_view kName = "clear_padding";
  enum Input { kX, kRealRows, kInputs };
  enum Output { kY };
  static constexpr std::array kAliases{updates(kY, kX)};

  Types infer(const InputTypes& in) const;
};

}  // namespace lockstep::ops
