#include "lockstep/nn/vision.h"

#include "lockstep/core/error.h"
#include "lockstep/nn/parameter.h"
#include "lockstep/ops/all.h"
#include "lockstep/ops/views.h"

namespace lockstep::nn {

// Patches do not overlap, so this is one matrix product; but the weight has the shape of a convolution's.
Value embed_patches(const Scope& scope, Value x, int64_t patch, int64_t width) {
  const Shape shape = x.shape();
  const int64_t down = shape[1] / patch;
  const int64_t across = shape[2] / patch;
  if (down == 0 || across == 0) {
    refuse("{}: a patch of {} x {} does not fit in {} x {}; raise data.image_size", scope.path(), patch, patch,
           shape[1], shape[2]);
  }
  const int64_t values = patch * patch * shape[3];
  x = scope.emit(ops::Reshape{{shape[0] * down * patch, shape[2], shape[3]}}, slice(scope, x, 0, down * patch));
  x = scope.emit(ops::Reshape{{shape[0] * down, patch, across, patch * shape[3]}}, slice(scope, x, 0, across * patch));
  x = scope.emit(ops::Reshape{{shape[0], down, across, values}}, scope.emit(ops::SwapAxes{}, x));

  const Value weight =
      parameter(scope / "weight", {Role::kWeight, {width, patch, patch, shape[3]}, Init::normal(kDeviation)});
  const Value bias = parameter(scope / "bias", {Role::kBias, {width}, Init::zeros()});
  return scope.emit(ops::Linear{}, x, scope.emit(ops::Reshape{{width, values}}, weight), bias);
}

Value tokens_of_images(const Scope& scope, Value images, int64_t patch, int64_t width, std::span<const int64_t> size) {
  const Value patches = embed_patches(scope / "patches", images, patch, width);
  const Shape shape = patches.shape();
  const Value token = parameter(scope / "class_token", {Role::kEmbedding, {1, width}, Init::normal(kDeviation)});
  const Value for_each_image = scope.emit(ops::Embedding{}, scope.emit(ops::Iota{{shape[0], 1}}), token);
  const Value tokens =
      join_tokens(scope, for_each_image, scope.emit(ops::Reshape{{shape[0], shape[1] * shape[2], width}}, patches));

  const Traits::PatchGrid grid{.patch = patch, .rows = size[0] / patch, .columns = size[1] / patch};
  Value table = parameter(scope / "positions", {.role = Role::kEmbedding,
                                                .shape = {1 + grid.rows * grid.columns, width},
                                                .init = Init::normal(kDeviation),
                                                .traits = {.grid = grid}});
  if (grid.rows != shape[1] || grid.columns != shape[2])
    table = scope.emit(ops::ResizePositions{grid.rows, grid.columns, shape[1], shape[2]}, table);
  const Value positions = scope.emit(ops::Embedding{}, scope.emit(ops::Iota{tokens.shape().without_back()}), table);
  return scope.emit(ops::Add{}, tokens, positions);
}

Value class_token(const Scope& scope, Value tokens) {
  return scope.emit(ops::Reshape{{tokens.shape()[0], tokens.shape()[2]}}, slice(scope, tokens, 0, 1));
}

Value mean_of_tokens(const Scope& scope, Value tokens, int64_t first, int64_t count) {
  const Shape as_image{tokens.shape()[0], count, 1, tokens.shape()[2]};
  return scope.emit(ops::GlobalAveragePool{}, scope.emit(ops::Reshape{as_image}, slice(scope, tokens, first, count)));
}

Value depthwise_convolution(const Scope& scope, Value x, int kernel) {
  const int64_t channels = x.shape().back();
  const int64_t taps = int64_t{kernel} * kernel;
  // The weight is stored as any convolution's, and the kernels want its channels last.
  Value filters = parameter(scope / "weight", {Role::kWeight, {channels, kernel, kernel, 1}, Init::normal(kDeviation)});
  filters = scope.emit(ops::SwapAxes{}, scope.emit(ops::Reshape{{1, channels, taps, 1}}, filters));
  filters = scope.emit(ops::Reshape{{taps, channels}}, filters);
  const Value bias = parameter(scope / "bias", {Role::kBias, {channels}, Init::zeros()});
  return scope.emit(ops::Depthwise{kernel}, x, filters, bias);
}

// A frozen batch norm with a mean of 0 and a variance of 1 is a gain for each channel.
Value scale_channels(const Scope& scope, Value x, double initial_gain) {
  const Shape shape{x.shape().back()};
  const Value gain =
      parameter(scope / "gain", {Role::kGain, shape, {Init::Kind::kConstant, static_cast<float>(initial_gain)}});
  const Value zeros = scope.emit(ops::Fill{shape, 0});
  const Value ones = scope.emit(ops::Fill{shape, 1});
  return scope.emit(ops::BatchNormInference{.epsilon = 0}, x, gain, zeros, zeros, ones);
}

Value encode_patches(const Scope& scope, Value tokens, const VisionBlocks& blocks) {
  const TransformerSize& size = blocks.size;
  const Heads heads{.queries = size.heads, .width = size.width / size.heads};
  const Norm norm{layer_norm, size.norm_epsilon};
  const Linear output = branch_output(size, Bias::kWith);
  const auto scaled = [&](const Scope& at, Value x) {
    return blocks.initial_scale ? scale_channels(at / "scale", x, *blocks.initial_scale) : x;
  };
  const auto attention = [&](const Scope& at, Value x) {
    const Qkv qkv = Qkv::packed(project_qkv(at, x, heads, Bias::kWith));
    return scaled(at, attention_branch(at, qkv, {.heads = heads, .dropout = blocks.attention_dropout}, output));
  };
  const FeedForward layers{
      .hidden = size.feed_forward, .activation = FeedForward::Activation::kExactGelu, .output = output};
  const auto feed_forward = [&](const Scope& at, Value x) { return scaled(at, layers(at, x)); };

  ResidualStream stream(scope, tokens, {.dropout = size.dropout});
  for (int64_t layer = 0; layer < size.layers; ++layer) {
    stream.set_drop_path(drop_path_of_block(blocks.drop_path, layer, size.layers));
    add_block(block_of(scope, layer), stream, norm, {{"attention", attention}, {"feed_forward", feed_forward}});
  }
  return norm(scope / "final_norm", stream.sum(scope));
}

}  // namespace lockstep::nn
