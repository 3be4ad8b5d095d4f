#include "lockstep/models/vit.h"

#include "lockstep/core/error.h"
#include "lockstep/nn/parameter.h"
#include "lockstep/ops/elementwise.h"
#include "lockstep/ops/embedding.h"
#include "lockstep/ops/layout.h"
#include "lockstep/ops/linear.h"
#include "lockstep/ops/views.h"
#include "models/transformer.h"

namespace lockstep::models {
namespace {

/// [N, H, W, C] -> [N, H / patch * W / patch, width]. Patches do not overlap, so this is one matrix product; but the
/// weight has the shape of a convolution's.
Value embed_patches(const Scope& scope, Value x, int64_t patch, int64_t width) {
  const Shape shape = x.shape();
  if (shape[1] % patch != 0 || shape[2] % patch != 0) {
    refuse("model.patch ({}) must divide the images' size, {} x {}; change it, or set data.image_size", patch, shape[1],
           shape[2]);
  }
  const int64_t down = shape[1] / patch;
  const int64_t across = shape[2] / patch;
  const int64_t values = patch * patch * shape[3];
  x = scope.emit(ops::Reshape{{shape[0] * down, patch, across, patch * shape[3]}}, x);
  x = scope.emit(ops::Reshape{{shape[0], down * across, values}}, scope.emit(ops::SwapAxes{}, x));

  const Value weight =
      nn::parameter(scope / "weight", {Role::kWeight, {width, patch, patch, shape[3]}, Init::normal(kDeviation)});
  const Value bias = nn::parameter(scope / "bias", {Role::kBias, {width}, Init::zeros()});
  return scope.emit(ops::Linear{}, x, scope.emit(ops::Reshape{{width, values}}, weight), bias);
}

/// [N, T, C] -> [N, 1 + T, C]
Value prepend_class_token(const Scope& scope, Value x) {
  const Shape shape = x.shape();
  const Value token = nn::parameter(scope / "class_token", {Role::kEmbedding, {1, shape[2]}, Init::normal(kDeviation)});
  const Value for_each_image = scope.emit(ops::Embedding{}, scope.emit(ops::Iota{{shape[0], 1}}), token);
  return nn::join_tokens(scope, for_each_image, x);
}

}  // namespace

Value vit_tokens(const Scope& scope, Value images, const VitConfig& config) {
  const ClassifierConfig& classifier = config.classifier;
  const Scope embedding = scope / "embedding";
  Value x = nn::normalize_images(scope / "input", images, classifier.pixel_mean, classifier.pixel_deviation);
  x = embed_patches(embedding / "patches", x, config.patch, config.width);
  x = prepend_class_token(embedding, x);
  x = add_positions(embedding, x, embedding.emit(ops::Iota{x.shape().without_back()}), x.shape()[1]);
  return nn::dropout(embedding / "dropout", x, config.dropout);
}

Value vit_blocks(const Scope& scope, Value tokens, const VitConfig& config) {
  return transformer(scope, tokens,
                     {.layers = config.layers,
                      .attention = {.heads = config.heads, .dropout = config.attention_dropout},
                      .feed_forward = config.feed_forward,
                      .activation = Transformer::Activation::kExactGelu,
                      .dropout = config.dropout,
                      .norm_epsilon = config.norm_epsilon});
}

Value class_token(const Scope& scope, Value tokens) {
  return scope.emit(ops::Reshape{{tokens.shape()[0], tokens.shape()[2]}}, scope.emit(ops::Slice{0, 1}, tokens));
}

Value vit(const Scope& scope, Value images, const VitConfig& config) {
  const Value x = vit_blocks(scope, vit_tokens(scope, images, config), config);
  return nn::linear(scope / "head", class_token(scope / "pool", x),
                    {config.classifier.classes.value(), Init::normal(kDeviation)});
}

}  // namespace lockstep::models
