#pragma once

#include <array>
#include <functional>
#include <optional>

#include "backend/cpu/onednn_recipe.h"
#include "backend/cpu/simd_kernels.h"

namespace lockstep::cpu {

/// An f32 3x3 convolution by Winograd's method (Lavin and Gray 2016). Both operands are transformed into planes, they
/// are multiplied plane by plane, and the product is transformed back. bf16 has too few bits for the transforms.
///
/// The backward passes use F(4x4, 3x3), which takes a quarter of the multiplications. Later layers magnify the forward
/// pass's rounding, so that a ResNet-50's loss would be off by 2e-5. So it uses F(2x2, 3x3), which takes 4/9 of them.
class Winograd {
 public:
  /// Empty for any other op, and for shapes where the transforms would cost more than they save.
  static std::optional<Winograd> of(const Launch& launch, bool with_own_product, int threads);

  int64_t workspace_bytes() const {
    return offset_of(kPlaneSets) + (recipe_ ? recipe_->workspace_bytes() : product_.workspace_bytes);
  }
  std::function<void()> bind(const Launch& launch, Isa isa) const;

 private:
  static constexpr int kPlaneSets = 3;  // One set of planes for each of the two inputs, and one for the output.
  using Kinds = std::array<WinogradTransform::Kind, kPlaneSets>;

  Winograd(const Launch& launch, Kinds kinds, bool with_own_product, int threads);
  /// Where a set of planes lies in the workspace.
  int64_t offset_of(int plane_set) const;

  Kinds kinds_;
  int tile_;
  std::array<TensorType, kPlaneSets> planes_;
  MatrixProduct product_;
  std::optional<OneDnnRecipe> recipe_;  // If it is set, oneDNN computes the product.
};

}  // namespace lockstep::cpu
