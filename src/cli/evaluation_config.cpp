#include "cli/evaluation_config.h"

#include <algorithm>

#include "cli/model_settings.h"
#include "cli/setup.h"

namespace lockstep::cli {
namespace {

/// Returns settings that make the paths the evaluation set. No training set is read then.
std::vector<Setting> data_of_paths(const std::vector<std::string>& paths, const Config& saved) {
  const ModelKind kind = saved.family->kind;
  const SourceType* type = source_type_of(paths.front(), kind, saved.source_type);
  if (type == nullptr) refuse("a {} reads no files; leave them out", saved.family->name);
  for (const std::string& path : paths) {
    if (source_type_of(path, kind, saved.source_type) != type || (type->has_both_splits && path != paths.front()))
      refuse("{} and {} are data of two kinds; evaluate each alone", paths.front(), path);
  }
  Json data{{"type", type->name}};
  if (type->has_both_splits) {
    data["path"] = paths.front();
  } else if (kind == ModelKind::kTranslator && paths.size() == 2) {
    data["train"] = data["eval"] = {{"source", paths[0]}, {"target", paths[1]}};
  } else {
    data["train"] = data["eval"] = paths;
  }
  for (const auto& [name, key] : saved.keys) {
    if (key.describes_files && type == saved.source_type) data[key.name] = saved.value(name);
  }
  return {{"data", data}, {"continual", nullptr}};
}

/// Refuses to evaluate a Hugging Face folder without data. Its config says "fake" only as a placeholder.
void refuse_unasked_fake_data(const SavedModel& model, const std::vector<Setting>& settings) {
  const auto states_type = [](const Setting& setting) { return setting.key == "data" || setting.key == "data.type"; };
  if (model.checkpoint() != nullptr || std::ranges::any_of(settings, states_type)) return;
  refuse("{0} comes with no data; name some, as in `lockstep eval {0} PATH`", model.folder().string());
}

}  // namespace

Config evaluation_config(const EvaluationRequest& request, const SavedModel& model) {
  const Config& saved = model.config();
  std::vector<Setting> settings = model.implied_settings();
  if (!request.paths.empty()) std::ranges::move(data_of_paths(request.paths, saved), std::back_inserter(settings));
  if (!request.choices.empty()) {
    if (saved.family->kind != ModelKind::kTextDecoder)
      refuse("--choices needs a language model, and this is a {}", saved.family->name);
    settings.push_back(
        {"data", {{"type", "text"}, {"train", request.choices}, {"eval", {{"choices", request.choices}}}}});
  }
  if (!request.config.empty()) settings.push_back(section_setting(request.config, "data"));
  std::ranges::move(for_model_and_data(request.settings, saved), std::back_inserter(settings));
  refuse_unasked_fake_data(model, settings);
  Config config = saved.with_users_settings(settings, request.config.empty() ? model.folder() : Path(request.config));
  refuse_another_model(model, config);

  const TokenizerChoice* choice = config.data->tokenizer();
  const bool names_tokenizer = std::ranges::count(settings, "data.tokenizer", &Setting::key) > 0;
  if ((!request.paths.empty() || !request.choices.empty()) && choice != nullptr && choice->is_needed &&
      !names_tokenizer && !tokenizer_of(model)) {
    refuse("{} holds no tokenizer; name one with --set data.tokenizer=PATH", model.folder().string());
  }
  // A shorter model.context must not shrink the model, so max_context keeps the trained length.
  if (const auto* text = config.model->as<TextModel>()) {
    const int64_t trained = saved.model->as<TextModel>()->max_context;
    if (text->max_context < trained) config = config.with({{"model.max_context", trained}});
  }
  return config;
}

}  // namespace lockstep::cli
