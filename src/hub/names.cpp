#include "hub/names.h"

#include <fmt/format.h>

#include <regex>

namespace lockstep::hub {
namespace {

/// Regular expressions and their replacements, which are applied in turn.
using Rules = std::vector<std::pair<std::string, std::string>>;

/// Stands for each of the three projections that our attention has in one tensor.
constexpr std::string_view kProjection = "PROJECTION";

Rules resnet_rules(Naming naming) {
  if (naming == Naming::kTimm) {
    return {{"^head", "fc"},
            {"^stem.conv", "conv1"},
            {"^stem.norm", "bn1"},
            {R"(^stage(\d).block)", "layer$1."},
            {"shortcut.conv", "downsample.0"},
            {"shortcut.norm", "downsample.1"},
            {"(first|reduce).(conv|norm)", "$021"},
            {"(second|spatial).(conv|norm)", "$022"},
            {"expand.(conv|norm)", "$013"},
            {"norm", "bn"}};
  }
  return {{"^head", "classifier.1"},
          {"^stem", "resnet.embedder.embedder"},
          {"^stage1", "stages.0"},
          {"^stage2", "stages.1"},
          {"^stage3", "stages.2"},
          {"^stage4", "stages.3"},
          {R"(^(stages.\d).block)", "resnet.encoder.$1.layers."},
          {"first|reduce", "layer.0"},
          {"second|spatial", "layer.1"},
          {"expand", "layer.2"},
          {"conv", "convolution"},
          {"norm", "normalization"}};
}

Rules vit_rules(Naming naming) {
  if (naming == Naming::kTimm) {
    return {{"^embedding.class_token", "cls_token"},
            {"^embedding.positions", "pos_embed"},
            {"^embedding.patches", "patch_embed.proj"},
            {"^final_norm", "norm"},
            {"^block", "blocks."},
            {"attention.norm", "norm1"},
            {"attention.qkv", "attn.qkv"},
            {"attention.output", "attn.proj"},
            {"feed_forward.norm", "norm2"},
            {"feed_forward.expand", "mlp.fc1"},
            {"feed_forward.output", "mlp.fc2"}};
  }
  return {{"^head", "classifier"},
          {"^embedding.class_token", "vit.embeddings.cls_token"},
          {"^embedding.positions", "vit.embeddings.position_embeddings"},
          {"^embedding.patches", "vit.embeddings.patch_embeddings.projection"},
          {"^final_norm", "vit.layernorm"},
          {"^block", "vit.encoder.layer."},
          {"attention.norm", "layernorm_before"},
          {"attention.qkv", fmt::format("attention.attention.{}", kProjection)},
          {"attention.output", "attention.output.dense"},
          {"feed_forward.norm", "layernorm_after"},
          {"feed_forward.expand", "intermediate.dense"},
          {"feed_forward.output", "output.dense"}};
}

/// [batch, rows, columns] -> [batch, columns, rows]
std::vector<float> transpose(const std::vector<float>& values, int64_t rows, int64_t columns) {
  std::vector<float> transposed(values.size());
  for (int64_t at = 0; at < std::ssize(values); ++at) {
    const int64_t within = at % (rows * columns);
    transposed[at - within + within % columns * rows + within / columns] = values[at];
  }
  return transposed;
}

}  // namespace

std::vector<std::string> foreign_names(const std::string& ours, const ModelConfig& model, Naming naming) {
  Rules rules = std::holds_alternative<ResNetConfig>(model) ? resnet_rules(naming) : vit_rules(naming);
  rules.insert(rules.end(), {{"gain$", "weight"}, {"running_variance$", "running_var"}});
  std::string name = ours;
  for (const auto& [pattern, replacement] : rules) name = std::regex_replace(name, std::regex(pattern), replacement);

  const std::size_t at = name.find(kProjection);
  if (at == std::string::npos) return {name};
  const auto part = [&](const char* projection) {
    return std::string(name).replace(at, kProjection.size(), projection);
  };
  return {part("query"), part("key"), part("value")};
}

Shape foreign_shape(const std::string& ours, const Shape& shape, int64_t parts) {
  if (ours == "embedding.class_token" || ours == "embedding.positions") return {1, shape[0], shape[1]};
  if (shape.rank() == 4) return {shape[0], shape[3], shape[1], shape[2]};
  return shape.rank() == 1 ? Shape{shape[0] / parts} : Shape{shape[0] / parts, shape[1]};
}

std::vector<float> to_foreign_order(std::vector<float> values, const Shape& shape) {
  return shape.rank() == 4 ? transpose(values, shape[1] * shape[2], shape[3]) : std::move(values);
}

std::vector<float> from_foreign_order(std::vector<float> values, const Shape& shape) {
  return shape.rank() == 4 ? transpose(values, shape[3], shape[1] * shape[2]) : std::move(values);
}

}  // namespace lockstep::hub
