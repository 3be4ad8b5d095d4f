#include "lockstep/hub/folder.h"

#include <algorithm>

#include "hub/descriptions.h"
#include "hub/names.h"
#include "hub/shards.h"
#include "lockstep/core/log.h"

namespace lockstep::hub {
namespace {

constexpr const char* kHead = "lm_head.weight";
constexpr const char* kProcessorFile = "processor_config.json";

/// The model's values go through the checks of any config.
Config config_of(const Json& model) {
  const Json config{{"model", model},
                    {"data", {{"type", "fake"}, {"eval_samples", 0}}},
                    {"train", {{"steps", 1}}},
                    {"output_dir", nullptr}};
  return Config::from_resolved(config.dump());
}

Config read_config_and_naming(const Path& folder, Naming& naming) {
  Json model;
  Config config = with_json(folder / kConfigFile, [&](const Json& description) {
    naming = description.contains("architecture") ? Naming::kTimm : Naming::kTransformers;
    model = naming == Naming::kTimm ? read_timm_config(description) : read_transformers_config(description);
    return config_of(model);
  });
  if (naming == Naming::kTimm || classifier_of(config.model) == nullptr) return config;
  const auto with_preprocessor = [&](const Json& settings) {
    read_transformers_preprocessor(settings, model);
    return config_of(model);
  };
  if (is_present(folder / kProcessorFile)) {  // transformers looks here first.
    const Json nested =
        with_json(folder / kProcessorFile, [](const Json& all) { return value_of(all, "image_processor", {}); });
    if (!nested.is_null())
      return with_json(folder / kProcessorFile, [&](const Json& /*all*/) { return with_preprocessor(nested); });
  }
  if (is_present(folder / kPreprocessorFile)) return with_json(folder / kPreprocessorFile, with_preprocessor);
  log::warn("{} has no {}, so images get transformers' default treatment", folder.string(), kPreprocessorFile);
  return at_place((folder / kConfigFile).string(), [&] { return with_preprocessor(Json::object()); });
}

/// Whether a tensor that ours has no place for has no part in the logits either.
bool is_idle(const std::string& name, const ModelConfig& model) {
  const auto* text = std::get_if<LanguageModelConfig>(&model);
  if (text == nullptr) return name.ends_with(kCounter) || name.find("pooler.") != std::string::npos;
  return name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") || name.ends_with(".inv_freq") ||
         (text->tie_embeddings && name == kHead);
}

/// A model that was saved without its head lacks the first part of each name, and a tied table may be stored as the
/// head.
std::string name_in(const TensorTypes& tensors, const std::string& name) {
  std::string bare = name.substr(name.find('.') + 1);
  if (tensors.contains(name)) return name;
  if (tensors.contains(bare)) return bare;
  return (bare == "wte.weight" || bare == "embed_tokens.weight") && tensors.contains(kHead) ? kHead : name;
}

/// transformers does not tie two tables that are both stored, and differ.
bool has_own_head(const Shards& weights, const LanguageModelConfig& model) {
  const std::string table =
      name_in(weights.tensors(), model.is_llama() ? "model.embed_tokens.weight" : "transformer.wte.weight");
  return weights.tensors().contains(kHead) && table != kHead &&
         weights.read_floats(table) != weights.read_floats(kHead);
}

}  // namespace

bool is_model_folder(const Path& folder) {
  if (!is_present(folder / kConfigFile)) return false;
  // A run folder has a config.json too.
  return is_present(folder / kWeightsFile) || is_present(folder / kShardIndexFile) ||
         !is_present(folder / "checkpoints");
}

bool has_weights(const Path& folder) {
  std::error_code unreadable;
  return std::any_of(std::filesystem::directory_iterator(folder, unreadable), {},
                     [](const Path& file) { return file.extension() == ".safetensors"; });
}

Config read_config(const Path& folder) {
  Naming naming{};
  return read_config_and_naming(folder, naming);
}

ModelFolder::ModelFolder(const Path& folder)
    : config_(read_config_and_naming(folder, naming_)), weights_(std::make_shared<const Shards>(folder)) {
  const auto* text = std::get_if<LanguageModelConfig>(&config_.model);
  if (text != nullptr && text->tie_embeddings && has_own_head(*weights_, *text)) {
    config_ = Config::from_resolved(config_.resolved, {{"model.tie_embeddings", "false"}});
  }
}

const TensorTypes& ModelFolder::tensors() const { return weights_->tensors(); }

std::vector<float> ModelFolder::read_floats(const std::string& name_in_file) const {
  return weights_->read_floats(name_in_file);
}

std::map<std::string, std::string> ModelFolder::differences(const TensorTypes& wanted) const {
  std::map<std::string, std::string> found;
  TensorTypes unused = tensors();
  for (const auto& [ours, type] : wanted) {
    for (const ForeignTensor& part : foreign_tensors(ours, type.shape, config_.model, naming_)) {
      const std::string name = name_in(tensors(), part.name);
      const auto saved = unused.extract(name);
      if (saved && saved.mapped().shape == part.shape) continue;
      found[ours] = fmt::format("{} is {} there, and {} needs {}", name,
                                saved ? to_string(saved.mapped().shape) : "missing", ours, to_string(part.shape));
    }
  }
  for (const auto& [name, type] : unused) {
    if (!is_idle(name, config_.model)) found[name] = fmt::format("{} is there, and has no place here", name);
  }
  return found;
}

std::vector<float> ModelFolder::read(const std::string& name, const Shape& shape) const {
  std::vector<float> joined;
  for (const ForeignTensor& part : foreign_tensors(name, shape, config_.model, naming_)) {
    std::vector<float> values = weights_->read_floats(name_in(tensors(), part.name));
    values.insert(values.begin(), joined.begin(), joined.end());
    joined = std::move(values);
  }
  return from_foreign_order(std::move(joined), name, shape, config_.model);
}

}  // namespace lockstep::hub
