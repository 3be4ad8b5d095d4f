#pragma once

#include <cstdint>
#include <span>

#include "lockstep/graph/scope.h"
#include "lockstep/nn/slicing.h"

/// Layers: an op with its named parameters.
namespace lockstep::nn {

/// u8 [N, H, W, C] -> (x / 255 - mean[c]) / deviation[c], in the precision of the activations.
Value normalize_images(const Scope& scope, Value images, std::span<const double> mean,
                       std::span<const double> deviation);

struct Linear {
  int64_t outputs = 0;
  Init init;
  bool bias = true;
  Traits traits;
};

/// [..., in] -> [..., outputs]
Value linear(const Scope& scope, Value x, const Linear& options);

/// The last layer of a classifier: [..., in] -> [..., classes].
inline Value head(const Scope& scope, Value x, int64_t classes, Init init) {
  return linear(scope, x, {.outputs = classes, .init = init, .traits = {.is_head = true}});
}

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

/// Training uses the statistics of the builder's NormGroup, and evaluation their running averages. A batch norm whose
/// gain and bias are frozen uses the averages in training too, and leaves them unchanged.
Value batch_norm(const Scope& scope, Value x, const BatchNorm& options);

Value layer_norm(const Scope& scope, Value x, double epsilon);
/// A layer norm that neither centres nor has a bias.
Value rms_norm(const Scope& scope, Value x, double epsilon);
/// rms_norm() without any parameter.
Value gainless_rms_norm(const Scope& scope, Value x, double epsilon);

/// x [N, ...], which may hold the tokens from `first_token` on. Dropout does nothing in evaluation.
Value dropout(const Scope& scope, Value x, double rate, int64_t first_token = 0);

/// residual + branch, with stochastic depth (Huang et al. 2016): training drops each sample's branch with the
/// probability `rate`, and scales the others by 1 / (1 - rate).
Value add_branch(const Scope& scope, Value residual, Value branch, double rate,
                 Activation activation = Activation::kNone);
/// The rate of stochastic depth rises evenly, from 0 in the first block to `last_rate`.
inline double drop_path_of_block(double last_rate, int64_t block, int64_t blocks) {
  return blocks > 1 ? last_rate * static_cast<double>(block) / static_cast<double>(blocks - 1) : 0;
}

/// Scales each run of `length` elements to a root mean square of 1, with no parameters.
Value to_unit_rms(const Scope& scope, Value x, int64_t length, double epsilon);

}  // namespace lockstep::nn
