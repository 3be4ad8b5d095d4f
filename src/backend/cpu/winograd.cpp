#include "backend/cpu/winograd.h"

#include "backend/cpu/onednn_ops.h"

namespace lockstep::cpu {
namespace {

/// A filter counts as an image of one tile.
TensorType planes_of(const TensorType& images) {
  const Shape& shape = images.shape;
  const int64_t tiles = ceil_div(shape[1], WinogradTransform::kTile) * ceil_div(shape[2], WinogradTransform::kTile);
  return f32({WinogradTransform::kPoints * WinogradTransform::kPoints, shape[0] * tiles, shape[3]});
}

bool pays(const ops::Window& window, const Types& in, const Types& out) {
  constexpr int64_t kFewestChannels = 64;
  constexpr int64_t kShortestSide = 6;
  const Shape& images = in[0].shape;
  return window.size == 3 && window.stride == 1 && window.padding == 1 && in[0].dtype == DType::kF32 &&
         std::min({images[3], in[1].shape[3], out[0].shape[3]}) >= kFewestChannels &&
         std::min(images[1], images[2]) >= kShortestSide;
}

}  // namespace

std::optional<Winograd> Winograd::of(const Op& op, const Types& in, const Types& out) {
  using enum WinogradTransform::Kind;
  if (const auto* back = op.as<ops::ConvolutionGradInput>(); back != nullptr && pays(back->window, in, out)) {
    return Winograd(in, out, {kInput, kFlippedFilter, kToOutput}, /*transpose_first=*/false);
  }
  if (const auto* back = op.as<ops::ConvolutionGradWeight>(); back != nullptr && pays(back->window, in, out)) {
    return Winograd(in, out, {kOutputGradient, kInput, kToFilterGradient}, /*transpose_first=*/true);
  }
  return {};
}

Winograd::Winograd(const Types& in, const Types& out, Kinds kinds, bool transpose_first)
    : kinds_(kinds),
      planes_{planes_of(in[0]), planes_of(in[1]), planes_of(out[0])},
      product_(describe_batched(planes_[0].shape, transpose_first, planes_[1].shape)) {}

int64_t Winograd::offset_of(int plane_set) const {
  int64_t offset = 0;
  for (int earlier = 0; earlier < plane_set; ++earlier) offset += round_up(planes_[earlier].bytes(), kTensorAlignment);
  return offset;
}

std::function<void()> Winograd::bind(const Launch& launch, Isa isa) const {
  const auto planes = [&](int set) { return Tensor{launch.workspace + offset_of(set), planes_[set]}; };
  const std::array<Launch, kPlaneSets> transforms{{{launch.op, {launch.inputs[0]}, {planes(0)}},
                                                   {launch.op, {launch.inputs[1]}, {planes(1)}},
                                                   {launch.op, {planes(2)}, {launch.outputs[0]}}}};
  const Launch product{launch.op, {planes(0), planes(1)}, {planes(2)}, launch.workspace + offset_of(kPlaneSets)};
  return
      [transforms, kinds = kinds_, transform = simd_kernel<WinogradTransform>(isa), multiply = product_.bind(product)] {
        transform({kinds[0]}, transforms[0]);
        transform({kinds[1]}, transforms[1]);
        multiply();
        transform({kinds[2]}, transforms[2]);
      };
}

}  // namespace lockstep::cpu
