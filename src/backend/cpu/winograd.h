#pragma once

#include <array>
#include <functional>
#include <optional>

#include "backend/cpu/onednn_recipe.h"
#include "backend/cpu/simd_kernels.h"

namespace lockstep::cpu {

/// A backward pass of an f32 3x3 convolution by Winograd's F(4x4, 3x3) (Lavin and Gray 2016), which takes a quarter of
/// the multiplications. Both operands are transformed into 36 planes, oneDNN multiplies them plane by plane, and the
/// product is transformed back. bf16 has too few bits for the transforms. The forward pass stays direct, because the
/// layers after it magnify its rounding: a ResNet-50's loss would be off by 2e-5.
class Winograd {
 public:
  /// Empty for any other op, and for shapes where the transforms would cost more than they save.
  static std::optional<Winograd> of(const Op& op, const Types& in, const Types& out);

  int64_t workspace_bytes() const { return offset_of(kPlaneSets) + product_.workspace_bytes(); }
  std::function<void()> bind(const Launch& launch, Isa isa) const;

 private:
  static constexpr int kPlaneSets = 3;  // One set of planes for each of the two inputs, and one for the output.
  using Kinds = std::array<WinogradTransform::Kind, kPlaneSets>;

  Winograd(const Types& in, const Types& out, Kinds kinds, bool transpose_first);
  /// Where a set of planes lies in the workspace.
  int64_t offset_of(int plane_set) const;

  Kinds kinds_;
  std::array<TensorType, kPlaneSets> planes_;
  OneDnnRecipe product_;
};

}  // namespace lockstep::cpu
