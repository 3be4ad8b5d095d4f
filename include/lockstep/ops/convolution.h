#pragma once

#include "lockstep/graph/op.h"
#include "lockstep/ops/window.h"

namespace lockstep::ops {

/// x [N, H, W, in], weight [out, size, size, in] -> [N, H', W', out]. A cross-correlation with zero padding.
struct Convolution {
  static constexpr std::string_view kName = "convolution";
  enum Input { kX, kWeight, kInputs };
  enum Output { kY };

  Window window;

  Types infer(const InputTypes& in) const;
  void differentiate(Backward& backward) const;
};

struct ConvolutionGradInput {
  static constexpr std::string_view kName = "convolution_grad_input";
  enum Input { kDy, kWeight, kInputs };
  enum Output { kDx };

  Window window;
  /// The input's size is stated, because with a stride above 1 it does not follow from the output's.
  Shape input_shape;

  Types infer(const InputTypes& in) const;
};

/// -> f32[out, size, size, in]
struct ConvolutionGradWeight {
  static constexpr std::string_view kName = "convolution_grad_weight";
  enum Input { kDy, kX, kInputs };
  enum Output { kDweight };

  Window window;

  Types infer(const InputTypes& in) const;
};

}  // namespace lockstep::ops
