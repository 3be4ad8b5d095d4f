#include "lockstep/hub/folder.h"

#include <algorithm>

#include "hub/descriptions.h"
#include "hub/names.h"
#include "hub/peft.h"
#include "hub/sentence_modules.h"
#include "lockstep/core/log.h"

namespace lockstep::hub {
namespace {

constexpr const char* kProcessorFile = "processor_config.json";

/// Wraps a `model` section in a minimal config, so that its values are checked like any config's.
Config config_of(const Json& model) {
  const Json config{{"model", model},
                    {"data", {{"type", "fake"}, {"eval_samples", 0}}},
                    {"train", {{"steps", 1}}},
                    {"output_dir", nullptr}};
  return Config::from_json(config);
}

Config read_config_and_form(const Path& folder, std::shared_ptr<const HubForm>& form) {
  Json model;
  Config config = with_json(folder / kConfigFile, [&](Json description) {
    Imported imported = import_config(std::move(description));
    form = std::make_shared<const HubForm>(std::move(imported.form));
    return config_of(model = std::move(imported.model));
  });
  if (config.family->kind == ModelKind::kTextEncoder) {
    read_sentence_modules(folder, model);
    return at_place(folder.string(), [&] { return config_of(model); });
  }
  if (form->library == HubForm::Library::kTimm || config.family->kind != ModelKind::kImageClassifier) return config;
  const auto with_preprocessor = [&](const Json& settings) {
    read_transformers_preprocessor(settings, form->usual_processor, model);
    return config_of(model);
  };
  if (is_present(folder / kProcessorFile)) {  // transformers looks here first.
    std::optional<Config> described = with_json(folder / kProcessorFile, [&](const Json& all) {
      const Json nested = value_of(all, "image_processor", {});
      return nested.is_null() ? std::nullopt : std::optional(with_preprocessor(nested));
    });
    if (described) return *std::move(described);
  }
  if (is_present(folder / kPreprocessorFile)) return with_json(folder / kPreprocessorFile, with_preprocessor);
  log::warn("{} has no {}, so images get transformers' default treatment", folder.string(), kPreprocessorFile);
  return at_place((folder / kConfigFile).string(), [&] { return with_preprocessor(Json::object()); });
}

bool is_tied(const Config& config) { return config.value("model.tie_embeddings") == true; }

/// Whether a tensor that our model lacks can be ignored, because it does not affect the logits.
bool is_unused(const std::string& name, const HubForm& form, const Config& config) {
  const auto is_in_name = [&](const std::string& part) { return name.find(part) != std::string::npos; };
  return name.ends_with(kCounter) || std::ranges::any_of(form.unused_tensors, is_in_name) ||
         (name == foreign_name(nn::kOutputTable, form) && is_tied(config));
}

/// The name under which a tensor is stored. A model saved without its head lacks the first part of each name, and a
/// tied embedding may be stored as the head.
std::string name_in(const TensorTypes& tensors, const std::string& name, const HubForm& form) {
  std::string bare = name.substr(name.find('.') + 1);
  if (tensors.contains(name)) return name;
  if (tensors.contains(bare)) return bare;
  // Models that were converted from TensorFlow have its names for a norm's parameters.
  std::string older = name.substr(0, name.rfind('.')) + (name.ends_with(".bias") ? ".beta" : ".gamma");
  if (tensors.contains(older)) return older;
  const std::string head = foreign_name(nn::kOutputTable, form);
  return name == foreign_name(nn::kTokenTable, form) && tensors.contains(head) ? head : name;
}

/// Whether the head is untied. transformers does not tie the head and the embedding if both are stored and differ.
bool has_own_head(const Shards& weights, const HubForm& form) {
  const std::string head = foreign_name(nn::kOutputTable, form);
  const std::string table = name_in(weights.tensors(), foreign_name(nn::kTokenTable, form), form);
  return weights.tensors().contains(head) && table != head && weights.read_floats(table) != weights.read_floats(head);
}

}  // namespace

bool is_model_folder(const Path& folder) {
  if (!is_present(folder / kConfigFile)) return is_present(folder / kAdapterConfigFile);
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
  std::shared_ptr<const HubForm> form;
  return read_config_and_form(folder, form);
}

ModelFolder::ModelFolder(const Path& folder)
    : base_folder_(base_of_adapter(folder).value_or(folder)), config_(read_config_and_form(base_folder_, form_)) {
  const auto weights = std::make_shared<Shards>(base_folder_);
  if (base_folder_ != folder) config_ = add_peft_adapter(folder, config_, *form_, *weights);
  weights_ = weights;
  if (is_tied(config_) && has_own_head(*weights_, *form_)) {
    config_ = config_.with({{"model.tie_embeddings", false}});
  }
}

const TensorTypes& ModelFolder::tensors() const { return weights_->tensors(); }

std::vector<float> ModelFolder::read_floats(const std::string& name_in_file) const {
  return weights_->read_floats(name_in_file);
}

std::map<std::string, std::string> ModelFolder::differences(const std::vector<State>& wanted) const {
  std::map<std::string, std::string> found;
  TensorTypes unused = tensors();
  const bool wants_adapters = std::ranges::any_of(wanted, [](const State& state) { return state.traits.has_adapters; });
  for (const State& state : wanted) {
    const std::string& ours = state.name;
    for (const ForeignTensor& part : foreign_tensors(state, *form_)) {
      const std::string name = name_in(tensors(), part.name, *form_);
      const auto saved = unused.extract(name);
      if (saved && saved.mapped().shape == part.shape) continue;
      found[ours] = fmt::format("{} is {} there, and {} needs {}", name,
                                saved ? to_string(saved.mapped().shape) : "missing", ours, to_string(part.shape));
    }
  }
  for (const auto& [name, type] : unused) {
    const bool is_merged = !wants_adapters && (name.ends_with(kLoraA) || name.ends_with(kLoraB));
    if (!is_merged && !is_unused(name, *form_, config_))
      found[name] = fmt::format("{} is there, and has no place here", name);
  }
  return found;
}

int64_t ModelFolder::stored_rows(const State& matrix) const {
  const auto found = tensors().find(name_in(tensors(), foreign_name(matrix.name, *form_), *form_));
  return found != tensors().end() && found->second.shape.rank() >= 2 ? found->second.shape.rows() : 0;
}

bool ModelFolder::is_of_timm() const { return form_->library == HubForm::Library::kTimm; }

bool ModelFolder::is_of_adapter(const State& tensor) const {
  return std::ranges::any_of(foreign_tensors(tensor, *form_),
                             [&](const ForeignTensor& part) { return weights_->is_overlaid(part.name); });
}

std::vector<float> ModelFolder::read(const State& wanted) const {
  std::vector<float> joined;
  for (const ForeignTensor& part : foreign_tensors(wanted, *form_)) {
    std::vector<float> values = weights_->read_floats(name_in(tensors(), part.name, *form_));
    values.insert(values.begin(), joined.begin(), joined.end());
    joined = std::move(values);
  }
  return from_foreign_order(std::move(joined), wanted, *form_);
}

}  // namespace lockstep::hub
