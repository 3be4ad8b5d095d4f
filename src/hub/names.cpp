#include "hub/names.h"

#include <regex>
#include <sstream>

namespace lockstep::hub {
namespace {

/// Regular expressions and their replacements, which are applied in turn. Braces list the parts of a tensor that is
/// one here and several there.
using Rules = std::vector<std::pair<std::string, std::string>>;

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
          {"attention.qkv", "attention.attention.{query,key,value}"},
          {"attention.output", "attention.output.dense"},
          {"feed_forward.norm", "layernorm_after"},
          {"feed_forward.expand", "intermediate.dense"},
          {"feed_forward.output", "output.dense"}};
}

Rules gpt2_rules() {
  return {{"^head", "lm_head"},
          {"^embedding.tokens", "transformer.wte.weight"},
          {"^embedding.positions", "transformer.wpe.weight"},
          {"^final_norm", "transformer.ln_f"},
          {"^block", "transformer.h."},
          {"attention.norm", "ln_1"},
          {"attention.qkv", "attn.c_attn"},
          {"attention.output", "attn.c_proj"},
          {"feed_forward.norm", "ln_2"},
          {"feed_forward.expand", "mlp.c_fc"},
          {"feed_forward.output", "mlp.c_proj"}};
}

Rules llama_rules() {
  return {{"^head", "lm_head"},
          {"^embedding.tokens", "model.embed_tokens.weight"},
          {"^final_norm", "model.norm"},
          {"^block", "model.layers."},
          {"attention.norm", "input_layernorm"},
          {"attention.qkv", "self_attn.{q,k,v}_proj"},
          {"attention.output", "self_attn.o_proj"},
          {"feed_forward.norm", "post_attention_layernorm"},
          {"feed_forward.expand", "mlp.{gate,up}_proj"},
          {"feed_forward.output", "mlp.down_proj"}};
}

std::string renamed(std::string name, const ModelConfig& model, Naming naming) {
  Rules rules;
  if (const auto* text = std::get_if<LanguageModelConfig>(&model)) {
    rules = text->is_llama() ? llama_rules() : gpt2_rules();
  } else {
    rules = std::holds_alternative<ResNetConfig>(model) ? resnet_rules(naming) : vit_rules(naming);
  }
  rules.insert(rules.end(), {{"gain$", "weight"}, {"running_variance$", "running_var"}});
  for (const auto& [pattern, replacement] : rules) {
    thread_local std::map<std::string, std::regex> compiled;
    name = std::regex_replace(name, compiled.try_emplace(pattern, pattern).first->second, replacement);
  }
  return name;
}

std::vector<std::string> expand_braces(const std::string& name) {
  const std::size_t open = name.find('{');
  if (open == std::string::npos) return {name};
  const std::size_t close = name.find('}');
  std::vector<std::string> names;
  std::istringstream choices(name.substr(open + 1, close - open - 1));
  for (std::string choice; std::getline(choices, choice, ',');) {
    names.push_back(name.substr(0, open).append(choice).append(name, close + 1));
  }
  return names;
}

bool is_transposed(const std::string& ours, const Shape& shape, const ModelConfig& model) {
  const auto* text = std::get_if<LanguageModelConfig>(&model);
  return text != nullptr && !text->is_llama() && ours.starts_with("block") && shape.rank() == 2;
}

/// Of part `index` out of `parts`.
Shape foreign_shape(const std::string& ours, const Shape& shape, const ModelConfig& model, int64_t index,
                    int64_t parts) {
  if (is_transposed(ours, shape, model)) return {shape[1], shape[0]};
  if (shape.rank() == 4) return {shape[0], shape[3], shape[1], shape[2]};
  const auto* text = std::get_if<LanguageModelConfig>(&model);
  if (text == nullptr && (ours == "embedding.class_token" || ours == "embedding.positions")) return shape.prepended(1);
  // Keys and values may have fewer heads than the queries.
  const int64_t rows = text == nullptr || parts != 3 ? shape[0] / parts
                       : index == 0                  ? text->width
                                                     : (shape[0] - text->width) / 2;
  return shape.without_front().prepended(rows);
}

/// [batch, rows, columns] -> [batch, columns, rows]
std::vector<float> transpose(const std::vector<float>& values, int64_t rows, int64_t columns) {
  std::vector<float> transposed(values.size());
  constexpr int64_t kRowsAtOnce = 16;  // They fill a cache line of the result.
  for (int64_t start = 0; start < std::ssize(values); start += rows * columns) {
    for (int64_t top = 0; top < rows; top += kRowsAtOnce) {
      for (int64_t column = 0; column < columns; ++column) {
        for (int64_t row = top; row < std::min(top + kRowsAtOnce, rows); ++row) {
          transposed[start + column * rows + row] = values[start + row * columns + column];
        }
      }
    }
  }
  return transposed;
}

}  // namespace

std::vector<ForeignTensor> foreign_tensors(const std::string& ours, const Shape& shape, const ModelConfig& model,
                                           Naming naming) {
  const std::vector<std::string> names = expand_braces(renamed(ours, model, naming));
  std::vector<ForeignTensor> parts;
  parts.reserve(names.size());
  for (const std::string& name : names) {
    parts.push_back({name, foreign_shape(ours, shape, model, std::ssize(parts), std::ssize(names))});
  }
  return parts;
}

std::vector<float> to_foreign_order(std::vector<float> values, const std::string& ours, const Shape& shape,
                                    const ModelConfig& model) {
  if (is_transposed(ours, shape, model)) return transpose(values, shape[0], shape[1]);
  return shape.rank() == 4 ? transpose(values, shape[1] * shape[2], shape[3]) : std::move(values);
}

std::vector<float> from_foreign_order(std::vector<float> values, const std::string& ours, const Shape& shape,
                                      const ModelConfig& model) {
  if (is_transposed(ours, shape, model)) return transpose(values, shape[1], shape[0]);
  return shape.rank() == 4 ? transpose(values, shape[3], shape[1] * shape[2]) : std::move(values);
}

}  // namespace lockstep::hub
