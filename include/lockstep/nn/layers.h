#pragma once

#include <cstdint>

#include "lockstep/graph/scope.h"

/// Layers: an op with its named parameters.
namespace lockstep::nn {

struct Linear {
  int64_t outputs = 0;
  Init init;
};

/// [..., in] -> [..., outputs], with a bias.
Value linear(const Scope& scope, Value x, const Linear& options);

struct Convolution {
  int64_t channels = 0;
  int kernel = 1;
  int stride = 1;
};

/// [N, H, W, in] -> [N, ceil(H / stride), ceil(W / stride), channels], with no bias. The kernel is odd.
Value convolution(const Scope& scope, Value x, const Convolution& options);

enum class Activation : std::uint8_t { kNone, kRelu };

struct BatchNorm {
  Init gain = Init::ones();
  Value residual;  ///< Optional; added before the activation.
  Activation activation = Activation::kNone;
};

/// Training uses each micro-batch's statistics, and evaluation their running averages.
Value batch_norm(const Scope& scope, Value x, const BatchNorm& options);

Value layer_norm(const Scope& scope, Value x);

/// x [N, ...]. Does nothing in evaluation.
Value dropout(const Scope& scope, Value x, double rate);

struct Attention {
  int64_t heads = 1;
  double dropout = 0;
  Init qkv_init;
  Init output_init;
};

/// [N, T, C] -> [N, T, C], with its projections. A token sees itself and those before it.
Value causal_self_attention(const Scope& scope, Value x, const Attention& options);

}  // namespace lockstep::nn
