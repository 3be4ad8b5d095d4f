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

double read_norm_epsilon(Section& in, double fallback) {
  return in.real("norm_epsilon", fallback, {.min = 1e-30, .max = 1});
}

/// The keys that all Transformers have.
template <class Transformer>
Transformer read_transformer(Section& in, bool gated = false) {
  Transformer model;
  model.layers = in.integer("layers", 4, {.max = 256});
  model.heads = in.integer("heads", 4);
  model.width = in.integer("width", 128, {.max = 1 << 20});
  if (model.width % model.heads != 0) {
    refuse("{} ({}) must be a multiple of {} ({})", in.name("width"), model.width, in.name("heads"), model.heads);
  }
  // A gate is a third matrix, so two thirds of the width have as many parameters.
  model.feed_forward = in.integer("feed_forward", gated ? round_up(8 * model.width / 3, 32) : 4 * model.width);
  model.dropout = in.real("dropout", 0, kFraction);
  model.attention_dropout = in.real("attention_dropout", 0, kFraction);
  return model;
}

RopeScaling read_rope_scaling(Section& in) {
  const RopeScaling scaling{in.real("factor", 8, {.min = 1}), in.real("low_turns", 1), in.real("high_turns", 4),
                            in.integer("original_context", 8192)};
  if (scaling.high_turns <= scaling.low_turns)
    refuse("{} must be above {}", in.name("high_turns"), in.name("low_turns"));
  return scaling;
}

void read_llama(Section& in, LanguageModelConfig& model) {
  constexpr int64_t kWidestHead = 256;
  model.kv_heads = in.integer("kv_heads", model.heads);
  if (model.heads % model.kv_heads != 0) {
    refuse("{} ({}) must be a multiple of {} ({})", in.name("heads"), model.heads, in.name("kv_heads"), model.kv_heads);
  }
  if (const int64_t depth = model.width / model.heads; depth % 2 != 0 || depth > kWidestHead) {
    refuse("{} / {} must be even and at most {} for rotary positions, got {}", in.name("width"), in.name("heads"),
           kWidestHead, depth);
  }
  model.rope_base = in.real("rope_base", 10000, {.min = 1, .max = 1e12});
  model.rope_scaling = in.optional_section("rope_scaling", read_rope_scaling);
}

LanguageModelConfig read_language_model(Section& in, LanguageModelConfig::Family family) {
  constexpr IntegerRange kLengths{.max = 1 << 24};
  auto model = read_transformer<LanguageModelConfig>(in, /*gated=*/family == LanguageModelConfig::Family::kLlama);
  model.family = family;
  model.kv_heads = model.heads;
  model.context = in.integer("context", 128, kLengths);
  model.max_context = in.optional_integer("max_context", kLengths).value_or(model.context);
  if (model.context > model.max_context) {
    refuse("{} ({}) must not be above {} ({}), the most that the model takes", in.name("context"), model.context,
           in.name("max_context"), model.max_context);
  }
  model.vocabulary = in.optional_integer("vocabulary", {.min = 2});
  model.norm_epsilon = read_norm_epsilon(in, 1e-5);
  model.tie_embeddings = in.flag("tie_embeddings", true);
  model.embedding_file = in.path("embedding_file");
  if (model.is_llama()) read_llama(in, model);
  return model;
}

VitConfig read_vit(Section& in) {
  auto model = read_transformer<VitConfig>(in);
  model.patch = in.integer("patch", 16, {.max = 1024});
  model.norm_epsilon = read_norm_epsilon(in, 1e-6);
  model.classifier = read_classifier(in);
  return model;
}

}  // namespace

ModelConfig read_model(Section& in) {
  enum Type { kResNet, kVit, kGpt, kLlama };
  const int type = in.choice("type", {"resnet", "vit", "gpt", "llama"});
  if (type == kResNet) return read_resnet(in);
  if (type == kVit) return read_vit(in);
  return read_language_model(in, static_cast<LanguageModelConfig::Family>(type - kGpt));
}

}  // namespace lockstep
