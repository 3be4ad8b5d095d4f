#include "backend/cpu/winograd.h"

#include "backend/cpu/onednn_ops.h"

namespace lockstep::cpu {
namespace {

/// A filter counts as an image of one tile.
TensorType planes_of(const Tensor& images, WinogradTransform::Kind kind, int64_t tile) {
  const Shape& shape = images.shape();
  const bool is_one_tile = kind == WinogradTransform::Kind::kFilter;
  const int64_t tiles = is_one_tile ? 1 : ceil_div(shape[1], tile) * ceil_div(shape[2], tile);
  return f32({(tile + 2) * (tile + 2), shape[0] * tiles, shape[3]});
}

template <class T>
bool pays(const Launch& launch) {
  if (!is_one_of<T>(launch.op)) return false;
  const ops::Window& window = launch.op.as<T>()->window;
  const Types in = types_of(launch.inputs);
  const Types out = types_of(launch.outputs);
  constexpr int64_t kFewestChannels = 64;
  constexpr int64_t kShortestSide = 6;
  const Shape& images = in[0].shape;
  return window.size == 3 && window.stride == 1 && window.padding == 1 && in[0].dtype == DType::kF32 &&
         std::min({images[3], in[1].shape[3], out[0].shape[3]}) >= kFewestChannels &&
         std::min(images[1], images[2]) >= kShortestSide;
}

}  // namespace

std::optional<Winograd> Winograd::of(const Launch& launch, bool with_own_product, int threads) {
  using enum WinogradTransform::Kind;
  if (with_own_product && pays<ops::Convolution>(launch))
    return Winograd(launch, {kInput, kFilter, kToOutput}, with_own_product, threads);
  if (pays<ops::ConvolutionGradInput>(launch))
    return Winograd(launch, {kInput, kFlippedFilter, kToOutput}, with_own_product, threads);
  if (pays<ops::ConvolutionGradWeight>(launch))
    return Winograd(launch, {kOutputGradient, kInput, kToFilterGradient}, with_own_product, threads);
  return {};
}

Winograd::Winograd(const Launch& launch, Kinds kinds, bool with_own_product, int threads)
    : kinds_(kinds),
      tile_(is_one_of<ops::Convolution>(launch.op) ? WinogradTransform::kForwardTile
                                                   : WinogradTransform::kBackwardTile),
      planes_{planes_of(launch.inputs[0], kinds[0], tile_), planes_of(launch.inputs[1], kinds[1], tile_),
              planes_of(launch.outputs[0], kinds[2], tile_)},
      product_{.rows = planes_[2].shape[1],
               .columns = planes_[2].shape[2],
               .depth = planes_[0].shape[is_one_of<ops::ConvolutionGradWeight>(launch.op) ? 1 : 2],
               .left_transposed = is_one_of<ops::ConvolutionGradWeight>(launch.op),
               .right_transposed = is_one_of<ops::Convolution>(launch.op),
               .matrices = planes_[2].shape[0]} {
  if (!with_own_product) recipe_ = describe_batched(planes_[0].shape, product_.left_transposed, planes_[1].shape);
  product_.divide_among(threads);
}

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
  const Launch product{
      launch.op, {planes(0), planes(1), {}, {}}, {planes(2)}, launch.workspace + offset_of(kPlaneSets)};
  const std::function<void()> multiply =
      recipe_ ? recipe_->bind(product)
              : [kernel = simd_kernel<MatrixProduct>(isa), op = product_, product] { kernel(op, product); };
  return [transforms, kinds = kinds_, tile = tile_, transform = simd_kernel<WinogradTransform>(isa), multiply] {
    transform({kinds[0], tile}, transforms[0]);
    transform({kinds[1], tile}, transforms[1]);
    multiply();
    transform({kinds[2], tile}, transforms[2]);
  };
}

}  // namespace lockstep::cpu
