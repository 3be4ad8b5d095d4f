#pragma once

#include "lockstep/graph/op.h"
#include "lockstep/ops/window.h"

namespace lockstep::ops {

/// [N, H, W, C] -> [N, H', W', C]. Padding never wins, a NaN always does, and of equal values the first wins.
/// `winners` u8[N, H', W', C] are places in the window: row * size + column.
struct MaxPool {
  static constexpr std::string_view kName = "max_pool";
  enum Input { kX, kInputs };
  enum Output { kY, kWinners };

  Window window;

  Types infer(const InputTypes& in) const;
  void differentiate(Backward& backward) const;
};

struct MaxPoolGrad {
  static constexpr std::string_view kName = "max_pool_grad";
  enum Input { kDy, kWinners, kInputs };
  enum Output { kDx };

  Window window;
  Shape input_shape;

  Types infer(const InputTypes& in) const;
};

/// [N, H, W, C] -> [N, C]
struct GlobalAveragePool {
  static constexpr std::string_view kName = "global_average_pool";
  enum Input { kX, kInputs };
  enum Output { kY };

  Types infer(const InputTypes& in) const;
  void differentiate(Backward& backward) const;
};

struct GlobalAveragePoolGrad {
  static constexpr std::string_view kName = "global_average_pool_grad";
  enum Input { kDy, kInputs };
  enum Output { kDx };

  Shape input_shape;

  Types infer(const InputTypes& in) const;
};

}  // namespace lockstep::ops
