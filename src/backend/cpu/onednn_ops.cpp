#include "backend/cpu/onednn_ops.h"

namespace lockstep::cpu {
namespace {

using Tag = dnnl::memory::format_tag;

/// A node's tensor under oneDNN's order of axes.
struct View {
  Operand::Place place;
  int slot;
  DType dtype;
  dnnl::memory::dims dims;
  Tag tag;

  Layout layout(bool widen, Tag wanted) const {
    using Type = dnnl::memory::data_type;
    try {
      return {dims, dtype == DType::kBF16 && !widen ? Type::bf16 : Type::f32, wanted};
    } catch (const dnnl::error&) {
      throw TooLargeForOneDnn();
    }
  }
  Layout layout(bool widen) const { return layout(widen, tag); }
  Operand operand() const { return {place, slot, layout(false), layout(true)}; }
};

struct Slot {
  Operand::Place place;
  int index;
  TensorType type;

  View matrix() const { return {place, index, type.dtype, {type.shape.rows(), type.shape.back()}, Tag::ab}; }
  View transposed() const { return {place, index, type.dtype, {type.shape.back(), type.shape.rows()}, Tag::ba}; }
  /// Our images and filters both have their channels last.
  View channels_last() const {
    return {place, index, type.dtype, {type.shape[0], type.shape[3], type.shape[1], type.shape[2]}, Tag::acdb};
  }
};

Slot input(const Types& in, int slot) { return {Operand::Place::kInput, slot, in[slot]}; }
Slot output(const Types& out) { return {Operand::Place::kOutput, 0, out.front()}; }

/// c = a * b + bias + addend. On plain row-major operands, oneDNN's matmul measured as fast as its inner product on
/// packed weights, or faster.
OneDnnRecipe multiply(const View& a, const View& b, const View& c, bool widen, const Slot& bias = {},
                      const Slot& addend = {}) {
  const Layout bias_layout = bias.type.present() ? bias.matrix().layout(widen) : Layout{};
  OneDnnRecipe recipe(
      matmul_primitive(a.layout(widen), b.layout(widen), bias_layout, c.layout(widen), addend.type.present()));
  recipe.reads(DNNL_ARG_SRC, a.operand());
  recipe.reads(DNNL_ARG_WEIGHTS, b.operand());
  if (bias.type.present()) recipe.reads(DNNL_ARG_BIAS, bias.matrix().operand());
  recipe.writes(DNNL_ARG_DST, c.operand(),
                addend.type.present() ? std::optional(addend.matrix().operand()) : std::nullopt);
  return recipe;
}

OneDnnRecipe convolve(ConvolutionPass pass, const View& x, const View& weight, const View& y, const ops::Window& window,
                      bool widen) {
  OneDnnRecipe recipe(
      convolution_primitive(pass, x.layout(widen), weight.layout(widen, Tag::any), y.layout(widen), window));
  switch (pass) {
    case ConvolutionPass::kForward:
      recipe.reads(DNNL_ARG_SRC, x.operand());
      recipe.reads(DNNL_ARG_WEIGHTS, weight.operand());
      recipe.writes(DNNL_ARG_DST, y.operand());
      break;
    case ConvolutionPass::kGradInput:
      recipe.reads(DNNL_ARG_DIFF_DST, y.operand());
      recipe.reads(DNNL_ARG_WEIGHTS, weight.operand());
      recipe.writes(DNNL_ARG_DIFF_SRC, x.operand());
      break;
    case ConvolutionPass::kGradWeight:
      recipe.reads(DNNL_ARG_DIFF_DST, y.operand());
      recipe.reads(DNNL_ARG_SRC, x.operand());
      recipe.writes(DNNL_ARG_DIFF_WEIGHTS, weight.operand());
      break;
  }
  return recipe;
}

}  // namespace

OneDnnRecipe describe(const ops::Linear& /*op*/, const Types& in, const Types& out, bool widen) {
  using T = ops::Linear;
  return multiply(input(in, T::kX).matrix(), input(in, T::kWeight).transposed(), output(out).matrix(), widen,
                  input(in, T::kBias), input(in, T::kAddend));
}

OneDnnRecipe describe(const ops::LinearGradInput& /*op*/, const Types& in, const Types& out, bool widen) {
  using T = ops::LinearGradInput;
  return multiply(input(in, T::kDy).matrix(), input(in, T::kWeight).matrix(), output(out).matrix(), widen, {},
                  input(in, T::kAddend));
}

OneDnnRecipe describe(const ops::LinearGradWeight& /*op*/, const Types& in, const Types& out, bool widen) {
  using T = ops::LinearGradWeight;
  return multiply(input(in, T::kDy).transposed(), input(in, T::kX).matrix(), output(out).matrix(), widen, {},
                  input(in, T::kAddend));
}

OneDnnRecipe describe(const ops::Convolution& op, const Types& in, const Types& out, bool widen) {
  using T = ops::Convolution;
  return convolve(ConvolutionPass::kForward, input(in, T::kX).channels_last(), input(in, T::kWeight).channels_last(),
                  output(out).channels_last(), op.window, widen);
}

OneDnnRecipe describe(const ops::ConvolutionGradInput& op, const Types& in, const Types& out, bool widen) {
  using T = ops::ConvolutionGradInput;
  return convolve(ConvolutionPass::kGradInput, output(out).channels_last(), input(in, T::kWeight).channels_last(),
                  input(in, T::kDy).channels_last(), op.window, widen);
}

OneDnnRecipe describe(const ops::ConvolutionGradWeight& op, const Types& in, const Types& out, bool widen) {
  using T = ops::ConvolutionGradWeight;
  // On an image narrower than the stride, oneDNN 2.6's bf16 kernel multiplies scratch memory that it never wrote by
  // zero, which is NaN if that memory held a NaN or an infinity.
  widen = widen || in[T::kX].shape[2] < op.window.stride;
  return convolve(ConvolutionPass::kGradWeight, input(in, T::kX).channels_last(), output(out).channels_last(),
                  input(in, T::kDy).channels_last(), op.window, widen);
}

OneDnnRecipe describe_batched(const Shape& a, bool transpose_a, const Shape& b) {
  const auto view = [](int slot, const Shape& shape, bool transposed) {
    return transposed ? View{Operand::Place::kInput, slot, DType::kF32, {shape[0], shape[2], shape[1]}, Tag::acb}
                      : View{Operand::Place::kInput, slot, DType::kF32, {shape[0], shape[1], shape[2]}, Tag::abc};
  };
  const View left = view(0, a, transpose_a);
  const View right = view(1, b, false);
  return multiply(left, right, {Operand::Place::kOutput, 0, DType::kF32, {a[0], left.dims[1], right.dims[2]}, Tag::abc},
                  /*widen=*/false);
}

}  // namespace lockstep::cpu
