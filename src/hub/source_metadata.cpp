#include "lockstep/hub/source_metadata.h"

#include <algorithm>

#include "hub/descriptions.h"

namespace lockstep::hub {
namespace {

constexpr const char* kGenerationFile = "generation_config.json";
/// The attachment that holds the kept keys of config.json.
constexpr const char* kKeptKeysFile = "inherited.json";
/// The key in kKeptKeysFile that holds the HubForm's `kept_keys`.
constexpr const char* kOriginalForm = "form";

constexpr std::array kTokenKeys{"bos_token_id", "eos_token_id", "pad_token_id"};
constexpr std::array kDropoutKeys{"embd_pdrop",        "resid_pdrop",         "attn_pdrop",
                                  "attention_dropout", "hidden_dropout_prob", "attention_probs_dropout_prob"};

Json object_in(const SourceMetadata::Files& files, const char* name) {
  return files.contains(name) ? Json::parse(files.at(name)) : Json::object();
}

DType commonest_type(const TensorTypes& tensors) {
  std::map<DType, int64_t> elements{{DType::kF32, 0}, {DType::kBF16, 0}, {DType::kF16, 0}};
  for (const auto& [name, type] : tensors) {
    if (elements.contains(type.dtype)) elements[type.dtype] += type.shape.elements();
  }
  return std::ranges::max_element(elements, {}, [](const auto& entry) { return entry.second; })->first;
}

}  // namespace

SourceMetadata::SourceMetadata(const Path& folder, const TensorTypes& tensors) {
  files_[kKeptKeysFile] = with_json(folder / kConfigFile, [&](const Json& config) {
    Json kept{{"dtype", to_string(commonest_type(tensors))}};
    for (const auto& item : config.items()) {
      if (std::ranges::count(kTokenKeys, item.key()) + std::ranges::count(kDropoutKeys, item.key()) > 0)
        kept[item.key()] = item.value();
    }
    for (const char* key : form_of(config).kept_keys) {
      if (config.contains(key)) kept[kOriginalForm][key] = config[key];
    }
    return kept.dump(2) + "\n";
  });
  if (!is_present(folder / kGenerationFile)) return;
  files_[kGenerationFile] = with_json(folder / kGenerationFile, [](const Json& settings) {
    if (!settings.is_object()) refuse("it must be an object in {{ }}; download it again, or remove it");
    return settings.dump(2) + "\n";
  });
}

SourceMetadata::SourceMetadata(const Files& attachments) : files_(attachments) {
  std::erase_if(files_, [](const auto& file) { return !has_file(file.first); });
}

bool SourceMetadata::has_file(const std::string& name) { return name == kGenerationFile || name == kKeptKeysFile; }

void SourceMetadata::forget_tokens() {
  files_.erase(kGenerationFile);
  if (files_.empty()) return;
  Json kept = object_in(files_, kKeptKeysFile);
  for (const char* key : kTokenKeys) kept.erase(key);
  files_[kKeptKeysFile] = kept.dump(2) + "\n";
}

// transformers looks at config.json only where there is no generation_config.json.
std::set<Token> SourceMetadata::stop_tokens() const {
  const Json settings = object_in(files_, files_.contains(kGenerationFile) ? kGenerationFile : kKeptKeysFile);
  std::set<Token> tokens;
  for (const Json& token : value_of(settings, "eos_token_id", Json::array())) {  // A number iterates as a list of one.
    if (token.is_number_unsigned()) tokens.insert(token.get<Token>());
  }
  return tokens;
}

void SourceMetadata::add_stop_token(Token token) {
  std::set<Token> tokens = stop_tokens();
  if (files_.empty() || !tokens.insert(token).second) return;
  for (auto& [name, content] : files_) {
    Json settings = Json::parse(content);
    settings["eos_token_id"] =
        name == kGenerationFile || !files_.contains(kGenerationFile) ? Json(tokens) : Json(token);
    content = settings.dump(2) + "\n";
  }
}

DType SourceMetadata::dtype() const {
  const Json name = value_of(object_in(files_, kKeptKeysFile), "dtype", "");
  return name == to_string(DType::kBF16) ? DType::kBF16 : name == to_string(DType::kF16) ? DType::kF16 : DType::kF32;
}

void SourceMetadata::restore(Files& exported) const {
  const Json kept = object_in(files_, kKeptKeysFile);
  Json config = object_in(exported, kConfigFile);
  for (const char* key : kTokenKeys) {
    if (kept.contains(key)) config[key] = kept[key];
  }
  // Training uses no dropout unless the config sets it. Export a rate that was set, and otherwise the source's.
  for (const char* key : kDropoutKeys) {
    if (kept.contains(key) && value_of(config, key, {}) == 0) config[key] = kept[key];
  }
  if (kept.contains(kOriginalForm)) form_of(kept[kOriginalForm]).restore(kept[kOriginalForm], config);
  exported[kConfigFile] = config.dump(2) + "\n";
  if (files_.contains(kGenerationFile)) exported[kGenerationFile] = files_.at(kGenerationFile);
}

}  // namespace lockstep::hub
