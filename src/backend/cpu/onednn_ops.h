#pragma once

#include "backend/cpu/onednn_recipe.h"
#include "lockstep/core/error.h"
#include "lockstep/ops/convolution.h"
#include "lockstep/ops/linear.h"

/// The ops that oneDNN computes, given their inputs' and outputs' types. With `widen`, it computes bf16 in f32.
namespace lockstep::cpu {

/// oneDNN 3 cannot describe a matrix of some 10^8 rows.
struct TooLargeForOneDnn : Error {
  TooLargeForOneDnn() : Error(ExitStatus::kRefused, "a tensor is too large for oneDNN; lower train.micro_batch_size") {}
};

OneDnnRecipe describe(const ops::Linear& op, const Types& in, const Types& out, bool widen);
OneDnnRecipe describe(const ops::LinearGradInput& op, const Types& in, const Types& out, bool widen);
OneDnnRecipe describe(const ops::LinearGradWeight& op, const Types& in, const Types& out, bool widen);
OneDnnRecipe describe(const ops::Convolution& op, const Types& in, const Types& out, bool widen);
OneDnnRecipe describe(const ops::ConvolutionGradInput& op, const Types& in, const Types& out, bool widen);
OneDnnRecipe describe(const ops::ConvolutionGradWeight& op, const Types& in, const Types& out, bool widen);

/// A batch of products of f32 matrices. The first operand may be stored transposed.
OneDnnRecipe describe_batched(const Shape& a, bool transpose_a, const Shape& b);

}  // namespace lockstep::cpu
