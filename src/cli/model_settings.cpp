#include "cli/model_settings.h"

#include <algorithm>
#include <array>

namespace lockstep::cli {
namespace {

/// The keys that `model` and `data` both have.
constexpr std::array kSharedKeys{"image_size", "eval_image_size", "white_level"};

bool sets(const Setting& setting, const std::string& shared_key) {
  return setting.key == "model." + shared_key || setting.key == "data." + shared_key;
}

/// Outside training there is only one size, so a stated image_size replaces the model's eval_image_size.
void let_stated_size_decide(std::vector<Setting>& settings) {
  if (std::ranges::any_of(settings, [](const Setting& setting) { return sets(setting, "image_size"); }))
    settings.insert(settings.begin(), {"model.eval_image_size", nullptr});
}

}  // namespace

std::vector<Setting> for_model_and_data(std::vector<Setting> settings, const Config& saved) {
  if (saved.model->as<ImageClassifier>() != nullptr) let_stated_size_decide(settings);
  for (const std::string key : kSharedKeys) {
    const auto sets_it = [&](const Setting& setting) { return sets(setting, key); };
    const auto last = std::ranges::find_if(settings.rbegin(), settings.rend(), sets_it);
    if (last == settings.rend() || saved.model->as<ImageClassifier>() == nullptr) continue;
    const Json value = last->value;
    std::erase_if(settings, sets_it);
    settings.insert(settings.end(), {{"model." + key, value}, {"data." + key, value}});
  }
  return settings;
}

void refuse_another_model(const SavedModel& model, const Config& config) {
  for (const ConfigChange& change : config_changes(model.config(), config)) {
    if (!change.key.starts_with("model.") || change.declaration.is_free_after_training) continue;
    refuse("{} is {} in {}, and only training can change the model; leave it out", change.key, change.before,
           model.folder().string());
  }
}

Config config_without_data(const SavedModel& model, std::vector<Setting> settings) {
  if (model.config().model->as<ImageClassifier>() != nullptr) let_stated_size_decide(settings);
  for (Setting& setting : settings) {
    for (const std::string key : kSharedKeys) {
      if (sets(setting, key)) setting.key = "model." + key;
    }
    if (setting.key == "data" || setting.key.starts_with("data.")) {
      refuse("{} has no effect here, as this command reads no data set; leave it out", setting.key);
    }
  }
  Config config = model.config().with(settings);
  refuse_another_model(model, config);
  const Json eval_size = config.value("model.eval_image_size");
  return eval_size.is_null() ? config
                             : config.with({{"model.image_size", eval_size}, {"model.eval_image_size", nullptr}});
}

}  // namespace lockstep::cli
