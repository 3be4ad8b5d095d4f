#pragma once

#include <cmath>
#include <numbers>

#include "lockstep/formulas/bicubic.h"
#include "lockstep/ops/vision.h"
#include "lockstep/portable/elements.h"

namespace lockstep::portable {

KERNEL_FN float cosine_of_turn(float turn) {
#ifdef __CUDA_ARCH__
  return cospif(2 * turn);  // CUDA's cosf() needs local memory, for the sake of large angles.
#else
  return cosf(2 * std::numbers::pi_v<float> * turn);
#endif
}

struct ErasePixel {
  KERNEL_FN void operator()(int64_t pixel) const {
    const int64_t sample = pixel / (height * width);
    const int64_t within = pixel - sample * height * width;
    const std::int32_t* box = boxes + 4 * sample;
    const int64_t down = within / width - box[0];
    const int64_t across = within % width - box[1];
    const bool is_erased = down >= 0 && down < box[2] && across >= 0 && across < box[3];
    for (int64_t channel = 0; channel < channels; ++channel) {
      const int64_t at = pixel * channels + channel;
      y.set(at, is_erased ? fill(sample, within * channels + channel) : x[at]);
    }
  }

  KERNEL_FN float fill(int64_t sample, int64_t element) const {
    if (!op.with_noise) return 0;
    const RandomBits bits = op.random.draw(positions[sample], element);
    return sqrtf(-2 * logf(unit_interval(bits.word[0]))) * cosine_of_turn(unit_interval(bits.word[1]));
  }

  ops::Erase op;
  int64_t height;
  int64_t width;
  int64_t channels;
  Floats x;
  const std::int32_t* boxes;
  const int64_t* positions;
  Floats y;
};

void run(const ops::Erase& op, const Launch& launch, const auto& for_each) {
  using Self = ops::Erase;
  const Tensor& x = launch.inputs[Self::kX];
  const Shape& shape = x.shape();
  for_each(shape.rows(), ErasePixel{op, shape[1], shape[2], shape[3], Floats(x), launch.in<std::int32_t>(Self::kBoxes),
                                    launch.in<int64_t>(Self::kPositions), Floats(launch.outputs[Self::kY])});
}

struct InterpolatePosition {
  KERNEL_FN void operator()(int64_t at) const {
    using formulas::BicubicTaps;
    if (at < width) return resized.set(at, table[at]);
    const int64_t patch = at / width - 1;
    const BicubicTaps rows(patch / op.new_columns, op.rows, op.new_rows);
    const BicubicTaps columns(patch % op.new_columns, op.columns, op.new_columns);
    float sum = 0;
    for (int down = 0; down < BicubicTaps::kCount; ++down) {
      for (int across = 0; across < BicubicTaps::kCount; ++across) {
        const int64_t source = 1 + rows.source(down) * op.columns + columns.source(across);
        sum += rows.weight(down) * columns.weight(across) * table[source * width + at % width];
      }
    }
    resized.set(at, sum);
  }

  ops::ResizePositions op;
  int64_t width;
  Floats table;
  Floats resized;
};

void run(const ops::ResizePositions& op, const Launch& launch, const auto& for_each) {
  const Tensor& resized = launch.outputs[ops::ResizePositions::kResized];
  for_each(resized.elements(),
           InterpolatePosition{op, resized.shape().back(), Floats(launch.inputs[ops::ResizePositions::kTable]),
                               Floats(resized)});
}

}  // namespace lockstep::portable
