// The keys of `model`.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "config/definitions.h"
#include "lockstep/core/error.h"

namespace lockstep {
namespace {

ClassifierConfig read_classifier(Section& in) {
  ClassifierConfig model;
  Preprocessing& preprocessing = model.preprocessing;
  model.classes = in.optional_integer("classes", {.min = 2});
  preprocessing.size = in.image_size("image_size");
  preprocessing.channels = in.optional_integer("channels", {.max = 4});
  preprocessing.resize = static_cast<Preprocessing::Resize>(in.choice("resize", {"crop", "timm_crop", "stretch"}, 0));
  preprocessing.crop_fraction = in.optional_real("crop_fraction", {.min = 0.1, .max = 2});
  preprocessing.bicubic = in.choice("interpolation", {"bilinear", "bicubic"}, 0) == 1;
  model.pixel_mean = in.reals("pixel_mean", {}, {.max = 1});
  model.pixel_deviation = in.reals("pixel_deviation", {}, {.min = 1e-3, .max = 1});
  model.class_names = in.texts("class_names");
  if (model.classes && std::ssize(model.class_names) > *model.classes) {
    refuse("{} has {} names, but {} is {}", in.name("class_names"), model.class_names.size(), in.name("classes"),
           *model.classes);
  }
  return model;
}

ResNetConfig read_resnet(Section& in) {
  static constexpr std::array kDepths{8, 14, 18, 20, 32, 34, 50, 56, 101, 110, 152};
  const auto depth = static_cast<int>(in.integer("depth", 18));
  if (std::ranges::find(kDepths, depth) == kDepths.end()) {
    refuse("{} must be one of {}, got {}", in.name("depth"), fmt::join(kDepths, ", "), depth);
  }
  return {depth, read_classifier(in)};
}

/// The keys that all Transformers have.
template <class Transformer>
Transformer read_transformer(Section& in) {
  Transformer model;
  model.layers = in.integer("layers", 4, {.max = 256});
  model.heads = in.integer("heads", 4);
  model.width = in.integer("width", 128, {.max = 1 << 20});
  if (model.width % model.heads != 0) {
    refuse("{} ({}) must be a multiple of {} ({})", in.name("width"), model.width, in.name("heads"), model.heads);
  }
  model.feed_forward = in.integer("feed_forward", 4 * model.width);
  model.dropout = in.real("dropout", 0, kFraction);
  model.attention_dropout = in.real("attention_dropout", 0, kFraction);
  return model;
}

GptConfig read_gpt(Section& in) {
  auto model = read_transformer<GptConfig>(in);
  model.context = in.integer("context", 128, {.max = 1 << 24});
  model.vocabulary = in.optional_integer("vocabulary", {.min = 2});
  return model;
}

VitConfig read_vit(Section& in) {
  auto model = read_transformer<VitConfig>(in);
  model.patch = in.integer("patch", 16, {.max = 1024});
  model.norm_epsilon = in.real("norm_epsilon", 1e-6, {.min = 1e-30, .max = 1});
  model.classifier = read_classifier(in);
  return model;
}

}  // namespace

ModelConfig read_model(Section& in) {
  enum Type { kResNet, kVit, kGpt };
  const int type = in.choice("type", {"resnet", "vit", "gpt"});
  if (type == kResNet) return read_resnet(in);
  if (type == kVit) return read_vit(in);
  return read_gpt(in);
}

}  // namespace lockstep
