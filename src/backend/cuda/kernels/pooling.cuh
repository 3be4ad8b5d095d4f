#pragma once

#include "backend/cuda/kernels/images.cuh"

/// The loops over a max pooling's windows, which the stem's kernels share.
namespace lockstep::cuda {

template <int N>
struct Maxima {
  Floats<N> best;
  Floats<N> source;  ///< The elements of x that `best` came from.
  std::array<int, N> winner;
};

/// The largest score(i, x) in the window of one pack of the output.
template <int N, class T, class Score>
__device__ __forceinline__ Maxima<N> find_maxima(const ops::Window& window, const Images& input, const T* x,
                                                 int64_t sample, int row, int column, int channel, const Score& score) {
  const int top = row * window.stride - window.padding;
  const int left = column * window.stride - window.padding;
  Maxima<N> found{};
  unrolled<N>([&](int i) {
    found.best[i] = -INFINITY;
    found.winner[i] = std::max(-top, 0) * window.size + std::max(-left, 0);
  });
  for (int down = std::max(-top, 0); down < std::min(window.size, input.height - top); ++down) {
    in_batches<3>(
        {std::max(-left, 0), std::min(window.size, input.width - left), 1},
        [&](int64_t across) { return load<N>(x + input.at(sample, top + down, left + across, channel)); },
        [&](int64_t across, const Pack<T, N>& values) {
          unrolled<N>([&](int i) {
            const float value = score(i, values[i]);
            if (!(value > found.best[i] || std::isnan(value))) return;
            found.best[i] = value;
            found.source[i] = values[i];
            found.winner[i] = down * window.size + static_cast<int>(across);
          });
        });
  }
  return found;
}

/// The gradient of one pack of the input. It gathers from the windows that cover it, so that it has one writer.
template <int N, class T>
__device__ __forceinline__ Floats<N> gather_from_windows(const ops::Window& window, const Images& output, const T* dy,
                                                         const std::uint8_t* winners, int64_t sample, int row,
                                                         int column, int channel) {
  const auto first_window = [&](int padded) {
    return std::max(padded - window.size + window.stride, 0) / window.stride;
  };
  const int padded_row = row + window.padding;
  const int padded_column = column + window.padding;
  const int last_row = std::min(padded_row / window.stride, output.height - 1);
  const int last_column = std::min(padded_column / window.stride, output.width - 1);
  Floats<N> sums{};
  for (int out_row = first_window(padded_row); out_row <= last_row; ++out_row) {
    for (int out_column = first_window(padded_column); out_column <= last_column; ++out_column) {
      const int place =
          (padded_row - out_row * window.stride) * window.size + padded_column - out_column * window.stride;
      const int64_t at = output.at(sample, out_row, out_column, channel);
      const auto winner = load<N>(winners + at);
      const auto gradient = load<N>(dy + at);
      unrolled<N>([&](int i) { sums[i] += winner.elements[i] == place ? gradient[i] : 0.0F; });
    }
  }
  return sums;
}

}  // namespace lockstep::cuda
