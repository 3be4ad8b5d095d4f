// The keys of `model`.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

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
  preprocessing.resize =
      static_cast<Preprocessing::Resize>(in.choice("resize", {"crop", "timm_crop", "stretch", "auto"}, 3));
  preprocessing.crop_fraction = in.optional_real("crop_fraction", {.min = 0.1, .max = 2});
  preprocessing.bicubic = in.choice("interpolation", {"bilinear", "bicubic"}, 0) == 1;
  preprocessing.white_level = in.optional_integer("white_level", {.max = 65535});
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
    refuse("{} must be one of {}, got {}", in.placed_name("depth"), fmt::join(kDepths, ", "), depth);
  }
  const int batch_norm = in.choice("batch_norm", {"auto", "local", "synchronized", "frozen"}, 0);
  return {depth, static_cast<ResNetConfig::BatchNorm>(batch_norm), read_classifier(in)};
}

double read_norm_epsilon(Section& in, double fallback) {
  return in.real("norm_epsilon", fallback, {.min = 1e-30, .max = 1});
}

void read_heads_and_width(Section& in, auto& model, int64_t usual_width) {
  model.heads = in.integer("heads", 4);
  model.width = in.integer("width", usual_width, {.max = 1 << 20});
  if (model.width % model.heads != 0) {
    refuse("{} ({}) must be a multiple of {} ({})", in.name("width"), model.width, in.name("heads"), model.heads);
  }
}

/// The keys that all Transformers of several layers have.
template <class Transformer>
Transformer read_transformer(Section& in, bool gated = false, double usual_dropout = 0) {
  Transformer model;
  model.layers = in.integer("layers", 4, {.max = 256});
  read_heads_and_width(in, model, 128);
  // A gate is a third matrix, so two thirds of the width have as many parameters.
  model.feed_forward = in.integer("feed_forward", gated ? round_up(8 * model.width / 3, 32) : 4 * model.width);
  model.dropout = in.real("dropout", usual_dropout, kFraction);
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

BlocksConfig read_blocks(Section& in, const LanguageModelConfig& model) {
  const bool reformer = !model.translates();
  BlocksConfig blocks;
  const std::vector<std::string> usual =
      reformer ? std::vector<std::string>{"local", "hashed"} : std::vector<std::string>{"full"};
  for (const int kind : in.sequence("attention", {"full", "local", "hashed"}, usual)) {
    blocks.attention.push_back(static_cast<BlocksConfig::Attention>(kind));
  }
  blocks.head_width = in.integer("head_width", model.width / model.heads, {.max = 1024});
  blocks.local_chunk = in.integer("local_chunk", 64);
  blocks.hashed_chunk = in.integer("hashed_chunk", 64);
  // Two for each chunk, as in the paper. Hashing a token takes time for each bucket, so their number stops growing.
  blocks.buckets = in.integer("buckets", std::clamp<int64_t>(2 * (model.max_context / blocks.hashed_chunk), 2, 512),
                              {.min = 2, .max = 65536});
  if (blocks.buckets % 2 != 0) refuse("{} must be even, got {}", in.name("buckets"), blocks.buckets);
  blocks.rounds = in.integer("rounds", 2, {.max = 64});
  blocks.reversible = in.flag("reversible", reformer);
  in.null_is_zero("feed_forward_chunk");
  blocks.feed_forward_chunk = in.integer("feed_forward_chunk", reformer ? 2048 : 0, {.min = 0});
  if (blocks.feed_forward_chunk % 8 != 0) {
    refuse("{} must be a multiple of 8, got {}", in.name("feed_forward_chunk"), blocks.feed_forward_chunk);
  }
  if (blocks.feed_forward_chunk > 0 && model.max_context > kMostChunks * blocks.feed_forward_chunk) {
    refuse("{} ({}) cuts the context into more than {} chunks; raise it", in.name("feed_forward_chunk"),
           blocks.feed_forward_chunk, kMostChunks);
  }
  return blocks;
}

void read_axial_positions(Section& in, LanguageModelConfig& model) {
  const auto columns = static_cast<int64_t>(std::bit_ceil(static_cast<std::uint64_t>(std::sqrt(model.max_context))));
  model.axial_shape = in.integers("axial_shape", {ceil_div(model.max_context, columns), columns});
  if (const int64_t places = model.axial_shape[0] * model.axial_shape[1]; places < model.max_context) {
    refuse("{} has {} places, and the context needs {}; enlarge it, or leave it out", in.name("axial_shape"), places,
           model.max_context);
  }
  if (model.width < 2) refuse("{} must be at least 2 for axial positions", in.name("width"));
  model.axial_row_width = in.integer("axial_row_width", model.width / 2, {.max = model.width - 1});
}

LanguageModelConfig read_language_model(Section& in, LanguageModelConfig::Family family) {
  using enum LanguageModelConfig::Family;
  constexpr IntegerRange kLengths{.max = 1 << 24};
  auto model = read_transformer<LanguageModelConfig>(in, /*gated=*/family == kLlama, family == kSeq2Seq ? 0.1 : 0);
  model.family = family;
  model.kv_heads = model.heads;
  model.context = in.integer("context", family == kSeq2Seq ? 256 : family == kReformer ? 1024 : 128, kLengths);
  model.max_context = in.optional_integer("max_context", kLengths).value_or(model.context);
  if (model.context > model.max_context) {
    refuse("{} ({}) must not be above {} ({}), the most that the model takes", in.name("context"), model.context,
           in.name("max_context"), model.max_context);
  }
  model.vocabulary = in.optional_integer("vocabulary", {.min = 2});
  model.norm_epsilon = read_norm_epsilon(in, 1e-5);
  model.tie_embeddings = family != kReformer && in.flag("tie_embeddings", true);
  model.embedding_file = in.path("embedding_file");
  if (family == kGpt || family == kLlama) {
    model.attention_dropout = in.real("attention_dropout", 0, kFraction);
  } else {
    model.blocks = read_blocks(in, model);
  }
  if (family == kLlama) read_llama(in, model);
  if (family == kReformer) read_axial_positions(in, model);
  return model;
}

PromptsConfig read_prompts(Section& in) {
  const int64_t pool = in.integer("pool", 10, {.max = 4096});
  return {pool, in.integer("length", 10, {.max = 4096}),
          in.integer("chosen", std::min<int64_t>(4, pool), {.max = pool}), in.real("pull", 1)};
}

GraphTransformerConfig read_graph_transformer(Section& in) {
  GraphTransformerConfig model;
  read_heads_and_width(in, model, 32);
  model.feed_forward = in.integer("feed_forward", 4 * model.width);
  model.steps = in.integer("steps", 32, {.max = 1024});
  return model;
}

VitConfig read_vit(Section& in) {
  auto model = read_transformer<VitConfig>(in);
  model.attention_dropout = in.real("attention_dropout", 0, kFraction);
  model.patch = in.integer("patch", 16, {.max = 1024});
  model.norm_epsilon = read_norm_epsilon(in, 1e-6);
  model.prompts = in.optional_section("prompts", read_prompts);
  model.classifier = read_classifier(in);
  return model;
}

}  // namespace

ModelConfig read_model(Section& in) {
  enum Type { kResNet, kVit, kGraphTransformer, kGpt };
  const int type = in.choice("type", {"resnet", "vit", "graph_transformer", "gpt", "llama", "reformer", "seq2seq"});
  if (type == kResNet) return read_resnet(in);
  if (type == kVit) return read_vit(in);
  if (type == kGraphTransformer) return read_graph_transformer(in);
  return read_language_model(in, static_cast<LanguageModelConfig::Family>(type - kGpt));
}

}  // namespace lockstep
