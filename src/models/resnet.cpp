#include "lockstep/models/resnet.h"

#include <cmath>

#include "lockstep/nn/layers.h"
#include "lockstep/ops/pooling.h"

namespace lockstep::models {
namespace {

constexpr int64_t kExpansion = 4;
const nn::BatchNorm kRelu{.activation = nn::Activation::kRelu};

Value conv_norm(const Scope& scope, Value x, const nn::Convolution& convolution, const nn::BatchNorm& norm) {
  return nn::batch_norm(scope / "norm", nn::convolution(scope / "conv", x, convolution), norm);
}

/// The input itself, or its projection where the block changes the shape.
Value shortcut(const Scope& block, Value x, int64_t channels, int stride) {
  if (stride == 1 && x.shape().back() == channels) return x;
  return conv_norm(block / "shortcut", x, {.channels = channels, .kernel = 1, .stride = stride}, {});
}

struct Block {
  int64_t width = 0;
  int stride = 1;
  Init last_gain;
};

/// [N, H, W, C] -> [N, H / stride, W / stride, width]
Value basic_block(const Scope& scope, Value x, const Block& block) {
  const Value residual = shortcut(scope, x, block.width, block.stride);
  x = conv_norm(scope / "first", x, {.channels = block.width, .kernel = 3, .stride = block.stride}, kRelu);
  return conv_norm(scope / "second", x, {.channels = block.width, .kernel = 3},
                   {.gain = block.last_gain, .residual = residual, .activation = nn::Activation::kRelu});
}

/// [N, H, W, C] -> [N, H / stride, W / stride, 4 * width]. The 3x3 carries the stride (v1.5).
Value bottleneck(const Scope& scope, Value x, const Block& block) {
  const int64_t channels = kExpansion * block.width;
  const Value residual = shortcut(scope, x, channels, block.stride);
  x = conv_norm(scope / "reduce", x, {.channels = block.width, .kernel = 1}, kRelu);
  x = conv_norm(scope / "spatial", x, {.channels = block.width, .kernel = 3, .stride = block.stride}, kRelu);
  return conv_norm(scope / "expand", x, {.channels = channels, .kernel = 1},
                   {.gain = block.last_gain, .residual = residual, .activation = nn::Activation::kRelu});
}

struct Architecture {
  Value (*block)(const Scope&, Value, const Block&);
  std::vector<int> blocks_per_stage;
  bool small_images = false;
};

Architecture architecture(int depth) {
  switch (depth) {
    case 18:
      return {basic_block, {2, 2, 2, 2}};
    case 34:
      return {basic_block, {3, 4, 6, 3}};
    case 50:
      return {bottleneck, {3, 4, 6, 3}};
    case 101:
      return {bottleneck, {3, 4, 23, 3}};
    case 152:
      return {bottleneck, {3, 8, 36, 3}};
    default:
      return {basic_block, std::vector(3, (depth - 2) / 6), /*small_images=*/true};
  }
}

Value stem(const Scope& scope, Value x, bool small_images) {
  if (small_images) return conv_norm(scope, x, {.channels = 16, .kernel = 3}, kRelu);
  x = conv_norm(scope, x, {.channels = 64, .kernel = 7, .stride = 2}, kRelu);
  return (scope / "pool").emit(ops::MaxPool{{.size = 3, .stride = 2, .padding = 1}}, x);
}

}  // namespace

Value resnet(const Scope& scope, Value images, const ResNetConfig& config) {
  const auto [block, blocks_per_stage, small_images] = architecture(config.depth);
  const ClassifierConfig& classifier = config.classifier;
  Value x = nn::normalize_images(scope / "input", images, classifier.pixel_mean, classifier.pixel_deviation);
  x = stem(scope / "stem", x, small_images);

  // Zero gain starts a block as its shortcut, which steadies deep networks and large batches (Goyal et al. 2017).
  // A shallow network only loses time by it: ResNet-20 is a point less accurate after two epochs of Fashion-MNIST.
  const Init last_gain = small_images && config.depth <= 32 ? Init::ones() : Init::zeros();

  int64_t width = x.shape().back();
  for (int stage = 0; stage < std::ssize(blocks_per_stage); ++stage, width *= 2) {
    for (int index = 0; index < blocks_per_stage[stage]; ++index) {
      const Scope place = scope / ("stage" + std::to_string(stage + 1)) / ("block" + std::to_string(index));
      const Block options{width, stage > 0 && index == 0 ? 2 : 1, last_gain};
      place.segment(Segment::Kind::kRecomputable, [&, build = block] { x = build(place, x, options); });
    }
  }

  x = (scope / "pool").emit(ops::GlobalAveragePool{}, x);
  return nn::linear(scope / "head", x, {classifier.classes.value(), Init::uniform(1 / std::sqrt(x.shape().back()))});
}

}  // namespace lockstep::models
