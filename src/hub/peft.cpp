#include "hub/peft.h"

#include <cmath>
#include <regex>

#include "hub/descriptions.h"
#include "hub/names.h"
#include "lockstep/hub/folder.h"

namespace lockstep::hub {
namespace {

constexpr const char* kAdapterWeightsFile = "adapter_model.safetensors";
/// A classifier's class names, for which PEFT has no place.
constexpr const char* kClassNamesFile = "class_names.json";
/// The keys of `model` in which an adapted model of images may differ from its base, and the file that has them.
constexpr std::array kImageKeys{"image_size", "resize",          "crop_fraction", "interpolation",
                                "pixel_mean", "pixel_deviation", "multi_label"};
constexpr const char* kImageKeysFile = "image_settings.json";
const std::string kPeftPrefix = "base_model.model.";

/// Returns the keys of model.lora, but for the targets.
Json read_adapter_config(const Json& config) {
  require(config, "peft_type", "LORA");
  require(config, "bias", "none");
  for (const char* key : {"use_dora", "lora_bias", "use_qalora"}) require(config, key, false);
  for (const char* key : {"rank_pattern", "alpha_pattern"}) require(config, key, Json::object());
  for (const char* key : {"trainable_token_indices", "layer_replication", "alora_invocation_tokens", "arrow_config"})
    require(config, key, nullptr);
  // These ways to start an adapter also change the base's weights.
  const std::string start = value_of(config, "init_lora_weights", true).dump();
  if (std::regex_search(start.substr(0, 100), std::regex("pissa|olora|loftq|corda|lora_ga")))
    require(config, "init_lora_weights", true);
  const auto rank = value_of(config, "r", 8).get<int64_t>();
  const double factor = value_of(config, "use_rslora", false).get<bool>() ? std::sqrt(rank) : 1;
  return {{"rank", rank}, {"alpha", factor * value_of(config, "lora_alpha", 8).get<double>()}};
}

/// Globs of the layers whose adapters the file has. Takes those tensors out of `names`.
std::vector<std::string> find_targets(const Config& all_adapted, const HubForm& form, std::set<std::string>& names) {
  struct Alike {
    std::vector<std::string> present;
    bool lacks_some = false;
  };
  std::map<std::string, Alike> by_glob;
  for (const State& state : states_of(*all_adapted.model)) {
    if (!state.traits.low_rank) continue;
    const bool is_present = names.erase(foreign_tensors(state, form).front().name) > 0;
    if (!state.traits.low_rank->is_a) continue;
    const std::string layer = state.name.substr(0, state.name.rfind('.'));
    Alike& alike = by_glob[std::regex_replace(layer, std::regex("[0-9]+"), "*")];
    if (is_present) alike.present.push_back(layer);
    alike.lacks_some |= !is_present;
  }
  std::vector<std::string> targets;
  for (const auto& [glob, alike] : by_glob) {
    if (alike.lacks_some) targets.insert(targets.end(), alike.present.begin(), alike.present.end());
    if (!alike.lacks_some) targets.push_back(glob);
  }
  return targets;
}

}  // namespace

std::optional<Path> base_of_adapter(const Path& folder) {
  if (is_present(folder / kConfigFile) || !is_present(folder / kAdapterConfigFile)) return {};
  return with_json(folder / kAdapterConfigFile, [&](const Json& config) {
    const Path name = config.at("base_model_name_or_path").get<std::string>();
    for (const Path& place : {name, "models" / name}) {
      if (is_present(place / kConfigFile)) return std::filesystem::absolute(place);
    }
    refuse(
        "its base_model_name_or_path, {:.200}, is no Hugging Face folder here or under models/; run "
        "fetch-model with that name, or put the folder's path there",
        name.string());
  });
}

Config add_peft_adapter(const Path& folder, const Config& base, const HubForm& form, Shards& weights) {
  std::set<std::string> names = weights.overlay(folder / kAdapterWeightsFile, [](std::string name) {
    if (name.starts_with(kPeftPrefix)) name.erase(0, kPeftPrefix.size());
    return std::regex_replace(name.substr(0, 1000), std::regex("\\.base_layer\\."), ".");
  });
  return with_json(folder / kAdapterConfigFile, [&](const Json& description) {
    Config config = base.with({{"model.lora", read_adapter_config(description)}, {"model.lora.targets", "*"}});
    const std::vector<std::string> targets = find_targets(config, form, names);
    if (targets.empty()) refuse("{} has no adapter for a linear layer of this model", kAdapterWeightsFile);
    std::vector<Setting> settings{{"model.lora.targets", targets}};
    for (const std::string& name : names) {
      if (name.find(".lora_") != std::string::npos) refuse("{:.200} adapts a layer that Lockstep cannot adapt", name);
    }

    // A head or a token table that has trained is stored whole, and may have other rows than the base's.
    const auto rows_of = [&](const std::string& ours) -> std::optional<int64_t> {
      const std::string name = foreign_name(ours, form);
      const bool is_stored = names.contains(name) && weights.tensors().at(name).shape.rank() > 0;
      return is_stored ? std::optional(weights.tensors().at(name).shape[0]) : std::nullopt;
    };
    const std::optional<int64_t> head = rows_of(nn::kOutputTable);
    if (const auto* classifier = base.model->as<Classifier>(); classifier != nullptr && head) {
      const Path file = folder / kClassNamesFile;
      const Json classes = is_present(file) ? with_json(file, [](Json list) { return list; }) : Json::array();
      settings.insert(settings.end(), {{"model.classes", *head}, {"model.class_names", classes}});
    } else if (const std::optional<int64_t> tokens = rows_of(nn::kTokenTable)) {
      if (!head)
        refuse("{} has the token table but no output layer; add lm_head to modules_to_save", kAdapterWeightsFile);
      settings.insert(settings.end(), {{"model.vocabulary", *tokens}, {"model.lora.tokens", true}});
    }
    if (is_present(folder / kImageKeysFile)) {
      with_json(folder / kImageKeysFile, [&](const Json& kept) {
        for (const std::string key : kImageKeys) settings.push_back({"model." + key, kept.at(key)});
      });
    }
    return config.with(settings);
  });
}

void write_peft_adapter(const Path& folder, const Export& source, const Path& base, DType dtype) {
  const HubForm form = form_to_export(*source.config.family);
  const Lora& lora = source.config.model->policy.lora.value();
  std::set<std::string> adapted;
  std::set<std::string> whole;
  TensorTypes types;
  std::map<std::string, const State*> states;
  const auto add = [&](const State& state, const std::string& name) {
    types[kPeftPrefix + name] = {dtype, state.logical_shape};
    states[kPeftPrefix + name] = &state;
    if (state.traits.low_rank) adapted.insert(adapted_module(state, form));
    if (!state.traits.low_rank) whole.insert(name.substr(0, name.rfind('.')));
  };
  for (const State& state : source.tensors) {
    if (!state.traits.low_rank && !state.traits.is_head && !state.traits.is_adapter && state.name != nn::kTokenTable) {
      refuse("{} is not the pretrained model's, and an adapter cannot hold it; export with --format transformers",
             state.name);
    }
    add(state, foreign_tensors(state, form).front().name);
    if (state.name == nn::kTokenTable && source.config.value("model.tie_embeddings") == true)
      add(state, foreign_name(nn::kOutputTable, form));
  }
  write_shards(folder, types, std::numeric_limits<int64_t>::max(),
               [&](const std::string& name) { return store_floats(source.read(*states.at(name)), dtype); });
  std::filesystem::rename(folder / kWeightsFile, folder / kAdapterWeightsFile);

  const auto is_transposed = [](const auto& pair) { return pair.layout == HubForm::TensorPair::Layout::kTransposed; };
  const Json config{{"peft_type", "LORA"},
                    {"task_type", source.config.model->as<TextDecoder>() != nullptr ? Json("CAUSAL_LM") : Json()},
                    {"base_model_name_or_path", base.string()},
                    {"r", lora.rank},
                    {"lora_alpha", lora.alpha},
                    {"lora_dropout", lora.dropout},
                    {"target_modules", adapted},
                    {"modules_to_save", whole.empty() ? Json() : Json(whole)},
                    {"fan_in_fan_out", std::ranges::any_of(form.tensors, is_transposed)},
                    {"bias", "none"},
                    {"inference_mode", true}};
  replace_file(folder / kAdapterConfigFile, config.dump(2) + "\n");
  if (const auto* classifier = source.config.model->as<Classifier>(); classifier && !classifier->class_names.empty())
    replace_file(folder / kClassNamesFile, Json(classifier->class_names).dump(2) + "\n");
  if (source.config.model->as<ImageClassifier>() == nullptr) return;
  Json kept;
  for (const std::string key : kImageKeys) kept[key] = source.config.value("model." + key);
  replace_file(folder / kImageKeysFile, kept.dump(2) + "\n");
}

}  // namespace lockstep::hub
