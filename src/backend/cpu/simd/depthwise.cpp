#include "backend/cpu/simd/loops.h"

namespace lockstep::cpu {

using ops::Depthwise, ops::DepthwiseGradFilters;

namespace {

/// Neighbouring sums that are kept in registers at once, so that no multiply-add waits for the one before.
constexpr int kDepthwiseSums = 7;

/// Calls body(0) to body(kDepthwiseSums - 1), unrolled.
template <class Body>
KERNEL_FN void for_each_sum(Body body) {
#pragma GCC unroll 7
  for (int sum = 0; sum < kDepthwiseSums; ++sum) body(sum);
}

}  // namespace

template <>
void run<kIsa>(const Depthwise& op, const Launch& launch) {
  const Tensor& input = launch.inputs[Depthwise::kX];
  const int64_t height = input.shape()[1];
  const int64_t width = input.shape()[2];
  const int64_t channels = input.shape()[3];
  const int64_t size = op.size;
  const int64_t reach = size / 2;
  const bool flipped = op.flipped;
  const auto* bias = launch.in<float>(Depthwise::kBias);
  with_element_type(input, [&]<class T>(T) {
    const T* x = launch.in<T>(Depthwise::kX);
    const T* filters = launch.in<T>(Depthwise::kFilters);
    T* y = launch.out<T>(Depthwise::kY);
    // A run of pixels of one line of the output, from the column `left` on.
    const auto run_of_pixels = [=](auto pack, int64_t line, int64_t left) {
      std::array<Vec, kDepthwiseSums> sums;
      for_each_sum([&](int pixel) { sums[pixel] = bias != nullptr ? pack.load(bias) : Vec{}; });
      for (int64_t down = max<int64_t>(0, reach - line % height); down < min(size, height + reach - line % height);
           ++down) {
        const T* source = x + (line + down - reach) * width * channels;
        for (int64_t across = 0; across < size; ++across) {
          const int64_t tap = down * size + across;
          const Vec weight = pack.load(filters + (flipped ? size * size - 1 - tap : tap) * channels);
          for_each_sum([&](int pixel) {
            const int64_t column = left + pixel + across - reach;
            if (column >= 0 && column < width) sums[pixel] += weight * pack.load(source + column * channels);
          });
        }
      }
      for_each_sum([&](int pixel) {
        if (left + pixel < width) pack.store(y + (line * width + left + pixel) * channels, sums[pixel]);
      });
    };
    parallel_rows(input.shape()[0] * height, width * channels, [=](int64_t line) {
      for (int64_t left = 0; left < width; left += kDepthwiseSums)
        for_each_pack(0, channels, [&](auto pack) { run_of_pixels(pack, line, left); });
    });
  });
}

template <>
void run<kIsa>(const DepthwiseGradFilters& op, const Launch& launch) {
  const Tensor& input = launch.inputs[DepthwiseGradFilters::kX];
  const int64_t height = input.shape()[1];
  const int64_t width = input.shape()[2];
  const int64_t channels = input.shape()[3];
  const int64_t size = op.size;
  const int64_t reach = size / 2;
  auto* shares = launch.out<float>(DepthwiseGradFilters::kShares);
  with_element_type(input, [&]<class T>(T) {
    const T* x = launch.in<T>(DepthwiseGradFilters::kX);
    const T* dy = launch.in<T>(DepthwiseGradFilters::kDy);
    // Adds one line's products to a run of taps of one row of the filter, from the tap `first` on.
    const auto run_of_taps = [=](auto pack, const T* gradients, const T* source, int64_t first, float* row) {
      std::array<Vec, kDepthwiseSums> sums{};
      for (int64_t pixel = 0; pixel < width; ++pixel) {
        const Vec gradient = pack.load(gradients + pixel * channels);
        for_each_sum([&](int tap) {
          const int64_t column = pixel + first + tap - reach;
          if (column >= 0 && column < width) sums[tap] += gradient * pack.load(source + column * channels);
        });
      }
      for_each_sum([&](int tap) {
        if (first + tap >= size) return;
        float* total = row + (first + tap) * channels;
        pack.store(total, pack.load(total) + sums[tap]);
      });
    };
    parallel_rows(input.shape()[0] * size, height * width * channels, [=](int64_t row_of_sample) {
      const int64_t shift = row_of_sample % size - reach;
      float* row = shares + row_of_sample * size * channels;
      __builtin_memset(row, 0, size * channels * sizeof(float));
      for (int64_t line = max<int64_t>(0, -shift); line < min(height, height - shift); ++line) {
        const int64_t at = (row_of_sample / size * height + line) * width * channels;
        for (int64_t first = 0; first < size; first += kDepthwiseSums) {
          for_each_pack(0, channels,
                        [&](auto pack) { run_of_taps(pack, dy + at, x + at + shift * width * channels, first, row); });
        }
      }
    });
  });
}

}  // namespace lockstep::cpu
