#pragma once

#include <array>

#include "lockstep/core/random.h"
#include "lockstep/graph/op.h"

/// The small ops of the recipes for images.
namespace lockstep::ops {

/// y = relu(x * factors[n] + residual) for each sample n of x [N, ...], with the residual and the ReLU optional.
/// `factors` are f32[N, 1], and get no gradient.
struct ScaleSamples {
  static constexpr std::string_view kName = "scale_samples";
  enum Input { kX, kFactors, kResidual, kInputs };
  enum Output { kY };
  static constexpr std::array kAliases{may_overwrite(kY, kX), may_overwrite(kY, kResidual)};

  bool relu = false;

  Types infer(const InputTypes& in) const;
  void differentiate(Backward& backward) const;
};

/// Overwrites a box of each image of x [N, H, W, C] with zeros, or with standard normal noise. `boxes` i32[N, 4] are
/// the top, left, height and width. Element e of an image gets sqrt(-2 ln u) cos(2 pi v), where u and v come from the
/// first two words of random.draw(position, e), for its place in `positions` i64[N].
struct Erase {
  static constexpr std::string_view kName = "erase";
  enum Input { kX, kBoxes, kPositions, kInputs };
  enum Output { kY };
  static constexpr std::array kAliases{may_overwrite(kY, kX)};

  bool with_noise = false;
  RandomStream random;

  Types infer(const InputTypes& in) const;
};

/// Resizes a table of position embeddings [1 + rows * columns, C] to another grid of patches, by PyTorch's bicubic
/// interpolation with corners not aligned. The first row is the class token's, and is copied. Only evaluation resizes,
/// so there is no gradient.
struct ResizePositions {
  static constexpr std::string_view kName = "resize_positions";
  enum Input { kTable, kInputs };
  enum Output { kResized };

  int64_t rows = 1;
  int64_t columns = 1;
  int64_t new_rows = 1;
  int64_t new_columns = 1;

  Types infer(const InputTypes& in) const;
};

}  // namespace lockstep::ops
