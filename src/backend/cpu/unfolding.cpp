#include "backend/cpu/unfolding.h"

#include <algorithm>

#include "backend/cpu/simd_kernels.h"

namespace lockstep::cpu {

std::optional<Unfolding> Unfolding::of(const Launch& launch, int threads) {
  const std::vector<Tensor>& in = launch.inputs;
  const Shape& result = launch.outputs[0].shape();
  if (in[0].type.dtype != DType::kF32) return {};
  if (const auto* op = launch.op.as<ops::Convolution>(); op != nullptr && op->window.stride > 1)
    return Unfolding(Pass::kForward, op->window, in[0].shape(), result, threads);
  if (const auto* op = launch.op.as<ops::ConvolutionGradInput>(); op != nullptr && op->window.stride > 1)
    return Unfolding(Pass::kToInput, op->window, result, in[0].shape(), threads);
  if (const auto* op = launch.op.as<ops::ConvolutionGradWeight>(); op != nullptr && op->window.stride > 1)
    return Unfolding(Pass::kToWeight, op->window, in[1].shape(), in[0].shape(), threads);
  return {};
}

Unfolding::Unfolding(Pass pass, const ops::Window& window, const Shape& x, const Shape& y, int threads)
    : pass_(pass), window_(window), x_(x), y_(y), threads_(threads) {
  // With fewer rows, packing the weight again for each product would cost more than the cache saves.
  constexpr int64_t kRowsOfAThread = 768;
  samples_at_once_ = ceil_div(x[0], ceil_div(x[0], ceil_div(threads * kRowsOfAThread, y[1] * y[2])));
}

int64_t Unfolding::patches_bytes() const {
  return round_up(f32({samples_at_once_, y_[1] * y_[2], patch_length()}).bytes(), kTensorAlignment);
}

MatrixProduct Unfolding::product_for(int64_t samples) const {
  const int64_t pixels = samples * y_[1] * y_[2];
  MatrixProduct product{.rows = pixels, .columns = patch_length(), .depth = y_[3]};
  if (pass_ == Pass::kForward)
    product = {.rows = pixels, .columns = y_[3], .depth = patch_length(), .right_transposed = true};
  if (pass_ == Pass::kToWeight)
    product = {.rows = y_[3], .columns = patch_length(), .depth = pixels, .left_transposed = true};
  product.divide_among(threads_);
  return product;
}

int64_t Unfolding::workspace_bytes() const {
  const int64_t last = (x_[0] - 1) % samples_at_once_ + 1;
  return patches_bytes() + std::max(product_for(samples_at_once_).workspace_bytes, product_for(last).workspace_bytes);
}

void Unfolding::unfold(const float* x, int64_t samples, float* patches) const {
  const int64_t channels = x_[3];
  const int64_t line = window_.size * channels;  // One row of a window is contiguous in x.
#pragma omp parallel for schedule(static)
  for (int64_t out_row = 0; out_row < samples * y_[1]; ++out_row) {
    float* to = patches + out_row * y_[2] * patch_length();
    for (int64_t column = 0; column < y_[2]; ++column) {
      const int64_t left = (column * window_.stride - window_.padding) * channels;
      for (int64_t down = 0; down < window_.size; ++down, to += line) {
        const int64_t row = out_row % y_[1] * window_.stride - window_.padding + down;
        const int64_t begin = std::clamp<int64_t>(-left, 0, line);
        const int64_t end = row < 0 || row >= x_[1] ? begin : std::clamp(x_[2] * channels - left, begin, line);
        if (end - begin < line) std::fill_n(to, line, 0.0F);
        if (end > begin)
          std::copy_n(x + (out_row / y_[1] * x_[1] + row) * x_[2] * channels + left + begin, end - begin, to + begin);
      }
    }
  }
}

void Unfolding::fold(const float* patches, int64_t samples, float* x) const {
  const int64_t channels = x_[3];
  const int64_t line = window_.size * channels;
#pragma omp parallel for schedule(static)
  for (int64_t in_row = 0; in_row < samples * x_[1]; ++in_row) {
    float* to = x + in_row * x_[2] * channels;
    std::fill_n(to, x_[2] * channels, 0.0F);
    for (int64_t down = 0; down < window_.size; ++down) {
      const int64_t top = in_row % x_[1] + window_.padding - down;
      if (top < 0 || top % window_.stride != 0 || top / window_.stride >= y_[1]) continue;
      const int64_t out_row = in_row / x_[1] * y_[1] + top / window_.stride;
      for (int64_t column = 0; column < y_[2]; ++column) {
        const float* from = patches + (out_row * y_[2] + column) * patch_length() + down * line;
        const int64_t left = (column * window_.stride - window_.padding) * channels;
        const int64_t end = std::min(line, x_[2] * channels - left);
#pragma omp simd
        for (int64_t at = std::max<int64_t>(-left, 0); at < end; ++at) to[left + at] += from[at];
      }
    }
  }
}

std::function<void()> Unfolding::bind(const Launch& launch, Isa isa) const {
  return [*this, &launch, multiply = simd_kernel<MatrixProduct>(isa)] {
    const Tensor patches{launch.workspace};
    auto* rows = launch.scratch<float>();
    for (int64_t first = 0; first < x_[0]; first += samples_at_once_) {
      const int64_t samples = std::min(samples_at_once_, x_[0] - first);
      const auto part_of = [&](const Tensor& images) {
        return static_cast<float*>(images.data) + first * (images.elements() / x_[0]);
      };
      const auto run = [&](const Tensor& left, const Tensor& right, const Tensor& addend, const Tensor& result) {
        multiply(product_for(samples),
                 {launch.op, {left, right, {}, addend}, {result}, launch.workspace + patches_bytes()});
      };
      const Tensor& result = launch.outputs[0];
      if (pass_ == Pass::kForward) {
        unfold(part_of(launch.inputs[0]), samples, rows);
        run(patches, launch.inputs[1], {}, {part_of(result)});
      } else if (pass_ == Pass::kToInput) {
        run({part_of(launch.inputs[0])}, launch.inputs[1], {}, patches);
        fold(rows, samples, part_of(result));
      } else {
        unfold(part_of(launch.inputs[1]), samples, rows);
        run({part_of(launch.inputs[0])}, patches, first > 0 ? result : Tensor{}, result);
      }
    }
  };
}

}  // namespace lockstep::cpu
