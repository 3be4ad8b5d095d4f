#pragma once

#include <array>

#include "lockstep/core/portable.h"
#include "lockstep/graph/op.h"
#include "lockstep/ops/window.h"

/// The ops with which compile/stem.cpp rewrites a ResNet's first layers.
namespace lockstep::ops {

/// x [N, H, W, C] -> `shape` [N, H', W', 4 C or more]. A pixel of y holds a square of 2 x 2 pixels of x, row by row,
/// and then zeros. The first square starts `padding` pixels above and to the left of x, where there are zeros too.
struct SpaceToDepth {
  static constexpr std::string_view kName = "space_to_depth";
  enum Input { kX, kInputs };
  enum Output { kY };

  Shape shape;
  int padding = 0;

  Types infer(const InputTypes& in) const;
};

/// Where SpaceToDepth finds an element.
struct SquareSource {
  SquareSource(const SpaceToDepth& op, const Shape& x)
      : height(static_cast<int>(x[1])),
        width(static_cast<int>(x[2])),
        channels(static_cast<int>(x[3])),
        padding(op.padding) {}

  /// The index in x of an element of y, or -1 for a zero.
  KERNEL_FN int64_t operator()(int64_t sample, int row, int column, int channel) const {
    const int corner = channel / channels;
    const int down = 2 * row + corner / 2 - padding;
    const int across = 2 * column + corner % 2 - padding;
    if (corner >= 4 || down < 0 || down >= height || across < 0 || across >= width) return -1;
    return ((sample * height + down) * width + across) * channels + channel % channels;
  }

  int height;
  int width;
  int channels;
  int padding;
};

/// Undoes a SpaceToDepth without padding, in f32, for the gradient of a filter.
struct DepthToSpace {
  static constexpr std::string_view kName = "depth_to_space";
  enum Input { kX, kInputs };
  enum Output { kY };

  Shape shape;

  Types infer(const InputTypes& in) const;
};

/// A batch norm with the given `statistics`, a ReLU and MaxPool in one pass over x. `winning_x` holds the element of x
/// that each result came from, so the batch norm's gradient sums need only the pooled tensors.
struct NormPool {
  static constexpr std::string_view kName = "norm_pool";
  enum Input { kX, kStatistics, kRealRows, kGain, kBias, kInputs };
  enum Output { kY, kWinners, kWinningX };

  Window window;

  Types infer(const InputTypes& in) const;
};

/// MaxPoolGrad and then BatchNormGradInput, with the latter's input slots. `dy` is the pooled result's gradient.
struct NormPoolGrad {
  static constexpr std::string_view kName = "norm_pool_grad";
  enum Input { kDy, kX, kStatistics, kRealRows, kGain, kDgain, kDbias, kBias, kWinners, kInputs };
  enum Output { kDx };
  static constexpr std::array kAliases{may_overwrite(kDx, kX)};

  Window window;

  Types infer(const InputTypes& in) const;
};

}  // namespace lockstep::ops
