#include "lockstep/hub/folder.h"

#include "hub/descriptions.h"
#include "hub/names.h"
#include "lockstep/core/error.h"
#include "lockstep/core/log.h"
#include "lockstep/formats/json_limits.h"

namespace lockstep::hub {
namespace {

namespace fs = std::filesystem;

constexpr const char* kConfigFile = "config.json";
constexpr const char* kPreprocessorFile = "preprocessor_config.json";
constexpr const char* kWeightsFile = "model.safetensors";
constexpr const char* kCounter = "num_batches_tracked";
constexpr int64_t kMaxJsonBytes = 16 * kMebibyte;
constexpr JsonLimits kJsonLimits{.depth = 32, .values = 2'000'000};

bool is_present(const Path& path) {
  std::error_code unreadable;
  return fs::exists(path, unreadable);
}

/// Calls use(json). Whatever is wrong with the content is then refused by the file's name.
template <class Use>
auto with_json(const Path& file, const Use& use) {
  const std::string text = read_small_file(file, kMaxJsonBytes);
  return at_place(file.string(), [&] {
    try {
      check_json_limits(text, kJsonLimits);
      return use(Json::parse(text));
    } catch (const Json::exception& error) {
      refuse("{:.300}. It must be JSON in UTF-8, as transformers or timm writes it", error.what());
    }
  });
}

/// The model's values go through the checks of any config.
Config config_of(const Json& model) {
  const Json config{{"model", model},
                    {"data", {{"type", "fake"}, {"eval_samples", 0}}},
                    {"train", {{"steps", 1}}},
                    {"output_dir", nullptr}};
  return Config::from_resolved(config.dump());
}

Config read_config(const Path& folder, Naming& naming) {
  Json model;
  Config config = with_json(folder / kConfigFile, [&](const Json& description) {
    naming = description.contains("architecture") ? Naming::kTimm : Naming::kTransformers;
    model = naming == Naming::kTimm ? read_timm_config(description) : read_transformers_config(description);
    return config_of(model);
  });
  if (naming == Naming::kTimm) return config;
  const auto with_preprocessor = [&](const Json& settings) {
    read_transformers_preprocessor(settings, model);
    return config_of(model);
  };
  if (is_present(folder / kPreprocessorFile)) return with_json(folder / kPreprocessorFile, with_preprocessor);
  log::warn("{} has no {}, so images get transformers' default treatment", folder.string(), kPreprocessorFile);
  return at_place((folder / kConfigFile).string(), [&] { return with_preprocessor(Json::object()); });
}

Path weights_file(const Path& folder) {
  if (!is_present(folder / kWeightsFile)) {
    refuse("{} has no {}; download it, or convert other weights by loading them and calling save_pretrained",
           folder.string(), kWeightsFile);
  }
  return folder / kWeightsFile;
}

void write_weights(const Path& path, const ModelConfig& model, const TensorTypes& tensors, const ReadTensor& read) {
  struct Part {
    std::string ours;
    int64_t index;
  };
  TensorTypes foreign;
  std::map<std::string, Part> parts;
  for (const auto& [ours, type] : tensors) {
    const std::vector<std::string> names = foreign_names(ours, model, Naming::kTransformers);
    for (int64_t index = 0; index < std::ssize(names); ++index) {
      foreign[names[index]] = f32(foreign_shape(ours, type.shape, std::ssize(names)));
      parts[names[index]] = {ours, index};
    }
    // transformers warns of a batch norm that lacks its counter.
    if (ours.ends_with("running_mean")) foreign[names[0].substr(0, names[0].rfind('.') + 1) + kCounter] = i64({});
  }
  File file = File::create(path);
  file.write(safetensors_header(foreign, {{"format", "pt"}}));
  for (const auto& [name, type] : foreign) {
    if (name.ends_with(kCounter)) {
      file.write(std::string(type.bytes(), '\0'));
      continue;
    }
    const Part& part = parts.at(name);
    const std::vector<float> values = to_foreign_order(read(part.ours), tensors.at(part.ours).shape);
    file.write(std::as_bytes(std::span(values)).subspan(part.index * type.bytes(), type.bytes()));
  }
  file.finish();
}

}  // namespace

bool is_model_folder(const Path& folder) {
  if (!is_present(folder / kConfigFile)) return false;
  // A run folder has a config.json too.
  return is_present(folder / kWeightsFile) || !is_present(folder / "checkpoints");
}

ModelFolder::ModelFolder(const Path& folder) : config_(read_config(folder, naming_)), weights_(weights_file(folder)) {}

std::vector<std::string> ModelFolder::names_in_file(const std::string& ours) const {
  std::vector<std::string> names = foreign_names(ours, config_.model, naming_);
  // A model that was saved without its head lacks the first part of each name.
  for (std::string& name : names) {
    const std::string bare = name.substr(name.find('.') + 1);
    if (!tensors().contains(name) && tensors().contains(bare)) name = bare;
  }
  return names;
}

std::map<std::string, std::string> ModelFolder::differences(const TensorTypes& wanted) const {
  std::map<std::string, std::string> found;
  TensorTypes unused = tensors();
  for (const auto& [ours, type] : wanted) {
    const std::vector<std::string> names = names_in_file(ours);
    const Shape shape = foreign_shape(ours, type.shape, std::ssize(names));
    for (const std::string& name : names) {
      const auto saved = unused.extract(name);
      if (saved && saved.mapped().shape == shape) continue;
      found[ours] = fmt::format("{} is {} there, and {} needs {}", name,
                                saved ? to_string(saved.mapped().shape) : "missing", ours, to_string(shape));
    }
  }
  for (const auto& [name, type] : unused) {
    // Neither has any part in the logits.
    if (name.ends_with(kCounter) || name.find("pooler.") != std::string::npos) continue;
    found[name] = fmt::format("{} is there, and has no place here", name);
  }
  return found;
}

std::vector<float> ModelFolder::read(const std::string& name, const Shape& shape) const {
  std::vector<float> joined;
  for (const std::string& part : names_in_file(name)) {
    const std::vector<float> values = weights_.read_floats(part);
    joined.insert(joined.end(), values.begin(), values.end());
  }
  return from_foreign_order(std::move(joined), shape);
}

void export_model(const Path& folder, const ModelConfig& model, const TensorTypes& tensors, const ReadTensor& read) {
  const Json config = write_transformers_config(model);
  const Path target = (fs::weakly_canonical(fs::absolute(folder)) / "").parent_path();  // With no slash at its end.
  if (is_present(target) && !(fs::is_directory(target) && fs::is_empty(target))) {
    refuse("{} exists and is not an empty folder; name a new one, or remove it", folder.string());
  }
  const Temporary temporary(target);
  if (std::error_code error; !fs::create_directories(temporary.path(), error))
    refuse("cannot make {}: {}", folder.string(), error.message());
  write_weights(temporary.path() / kWeightsFile, model, tensors, read);
  replace_file(temporary.path() / kConfigFile, config.dump(2) + "\n");
  replace_file(temporary.path() / kPreprocessorFile,
               write_transformers_preprocessor(*classifier_of(model)).dump(2) + "\n");
  commit_rename(temporary.path(), target);
}

}  // namespace lockstep::hub
