#pragma once

#include <functional>
#include <optional>

#include "backend/cpu/matrix_product.h"
#include "lockstep/backend/cpu/cpu_backend.h"
#include "lockstep/ops/window.h"

namespace lockstep::cpu {

/// A pass of a strided f32 convolution as our own matrix product (im2col). The window of each output pixel is copied
/// into a row of patches [pixels, size * size * in], a few samples at a time so that the rows stay in the cache.
class Unfolding {
 public:
  /// Empty for any other op.
  static std::optional<Unfolding> of(const Launch& launch, int threads);

  int64_t workspace_bytes() const;
  std::function<void()> bind(const Launch& launch, Isa isa) const;

 private:
  enum class Pass : std::uint8_t { kForward, kToInput, kToWeight };

  Unfolding(Pass pass, const ops::Window& window, const Shape& x, const Shape& y, int threads);

  int64_t patch_length() const { return int64_t{window_.size} * window_.size * x_[3]; }
  int64_t patches_bytes() const;
  MatrixProduct product_for(int64_t samples) const;
  void unfold(const float* x, int64_t samples, float* patches) const;
  /// Each element of x becomes the sum of its copies among the patches.
  void fold(const float* patches, int64_t samples, float* x) const;

  Pass pass_;
  ops::Window window_;
  Shape x_;
  Shape y_;
  int threads_;
  int64_t samples_at_once_;
};

}  // namespace lockstep::cpu
