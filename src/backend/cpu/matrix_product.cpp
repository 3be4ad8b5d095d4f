#include "backend/cpu/matrix_product.h"

#include <algorithm>

#include "backend/cpu/simd_kernels.h"
#include "lockstep/ops/convolution.h"
#include "lockstep/ops/linear.h"

namespace lockstep::cpu {
namespace {

template <class T>
bool convolves_single_pixels(const Op& op) {
  const T* convolution = op.as<T>();
  return convolution != nullptr && convolution->window.size == 1 && convolution->window.stride == 1 &&
         convolution->window.padding == 0;
}

}  // namespace

std::optional<MatrixProduct> MatrixProduct::of(const Launch& launch, int threads) {
  const Op& op = launch.op;
  const bool forward = is_one_of<ops::Linear>(op) || convolves_single_pixels<ops::Convolution>(op);
  const bool to_input = is_one_of<ops::LinearGradInput>(op) || convolves_single_pixels<ops::ConvolutionGradInput>(op);
  const bool to_weight =
      is_one_of<ops::LinearGradWeight>(op) || convolves_single_pixels<ops::ConvolutionGradWeight>(op);
  if (!forward && !to_input && !to_weight) return {};
  const auto& [dtype, left] = launch.inputs[0].type;
  if (dtype != DType::kF32) return {};
  const Shape& result = launch.outputs[0].shape();
  MatrixProduct product{.rows = result.rows(),
                        .columns = result.back(),
                        .depth = to_weight ? left.rows() : left.back(),
                        .left_transposed = to_weight,
                        .right_transposed = forward};
  product.divide_among(threads);
  return product;
}

std::function<void()> MatrixProduct::bind(const Launch& launch, Isa isa) const {
  Launch arranged = launch;
  const std::optional<int> addend = launch.op.addend_slot();
  arranged.inputs = {launch.inputs[0], launch.inputs[1],
                     is_one_of<ops::Linear>(launch.op) ? launch.inputs[ops::Linear::kBias] : Tensor{},
                     addend ? launch.inputs[*addend] : Tensor{}};
  return [*this, arranged, kernel = simd_kernel<MatrixProduct>(isa)] { kernel(*this, arranged); };
}

void MatrixProduct::divide_among(int threads) {
  constexpr int64_t kLeastWorkOfAShare = 1 << 19;
  constexpr int64_t kMostRowsOfAShare = 1536;  // A transposed left factor is packed whole, and must stay in the cache.
  constexpr int64_t kWidestPanel = 32;         // In floats, of all instruction sets.
  const int64_t wanted =
      std::clamp<int64_t>(rows * columns * depth / kLeastWorkOfAShare, 1, ceil_div(threads, matrices));

  // Each share packs its own rows and columns of the factors, so the squarest shares pack least.
  const auto packed = [&](int64_t down) { return rows * (wanted / down) + columns * down; };
  split.down = wanted;
  for (int64_t down = wanted; down > 0; --down) {
    if (wanted % down == 0 && packed(down) < packed(split.down)) split.down = down;
  }
  split.across = wanted / split.down;
  split.down *= ceil_div(rows, split.down * kMostRowsOfAShare);

  const int64_t packed_rows = left_transposed ? ceil_div(rows, split.down) : 0;
  const int64_t block_depth = std::min(depth, kBlockDepth);
  panel_floats = std::min(kBlockFloats, round_up(columns, kWidestPanel) * block_depth);
  scratch_floats = round_up(panel_floats + packed_rows * block_depth + 2 * kStripRows * kBlockDepth, kWidestPanel);
  workspace_bytes = f32({threads, scratch_floats}).bytes();
}

}  // namespace lockstep::cpu
