#pragma once

#include "backend/cuda/kernels/threads.cuh"

namespace lockstep::cuda {

/// An [N, H, W, C] tensor. A block takes one line of pixels, within which 32 bits are enough, and divide faster.
struct Images {
  explicit Images(const Shape& shape)
      : samples(shape[0]),
        height(static_cast<int>(shape[1])),
        width(static_cast<int>(shape[2])),
        channels(static_cast<int>(shape[3])) {}

  Grid grid_of_lines(int pack) const {
    const int64_t packs = int64_t{width} * channels / pack;
    return {.blocks = samples * height,
            .threads = static_cast<int>(std::min<int64_t>(round_up(packs, kWarp), kThreads))};
  }

  __device__ int64_t at(int64_t sample, int row, int column, int channel) const {
    return ((sample * height + row) * width + column) * channels + channel;
  }

  /// Calls body(sample, row, column, channel) for this thread's packs of its block's line.
  template <int N, class Body>
  __device__ void for_each_pack(const Body& body) const {
    const auto row = static_cast<int>(blockIdx.x % height);
    for (int place = static_cast<int>(threadIdx.x) * N; place < width * channels; place += blockDim.x * N) {
      body(blockIdx.x / height, row, place / channels, place % channels);
    }
  }

  int64_t samples;
  int height;
  int width;
  int channels;
};

}  // namespace lockstep::cuda
