#include "cli/model_settings.h"

#include <algorithm>
#include <array>

namespace lockstep::cli {
namespace {

bool is_image_size(const Setting& setting) {
  return setting.key == "model.image_size" || setting.key == "data.image_size";
}

}  // namespace

std::vector<Setting> with_one_image_size(std::vector<Setting> settings, const Config& saved) {
  const auto last = std::ranges::find_if(settings.rbegin(), settings.rend(), is_image_size);
  if (last == settings.rend() || classifier_of(saved.model) == nullptr) return settings;
  const std::string size = last->value;
  std::erase_if(settings, is_image_size);
  settings.push_back({"model.image_size", size});
  settings.push_back({"data.image_size", size});
  return settings;
}

void refuse_another_model(const SavedModel& model, const Config& config) {
  static constexpr std::array kFree{"model.context",    "model.class_names",    "model.image_size",
                                    "model.resize",     "model.crop_fraction",  "model.interpolation",
                                    "model.pixel_mean", "model.pixel_deviation"};
  for (const ConfigChange& change : config_changes(Config::from_resolved(model.config()), config)) {
    if (!change.key.starts_with("model.") || std::ranges::count(kFree, change.key) > 0) continue;
    refuse("{} is {} in {}, and only training can change the model; leave it out", change.key, change.before,
           model.folder().string());
  }
}

Config config_without_data(const SavedModel& model, std::vector<Setting> settings) {
  for (Setting& setting : settings) {
    if (is_image_size(setting)) setting.key = "model.image_size";
    if (setting.key == "data" || setting.key.starts_with("data.")) {
      refuse("{} has no effect here, as this command reads no data set; leave it out", setting.key);
    }
  }
  Config config = Config::from_resolved(model.config(), settings);
  refuse_another_model(model, config);
  return config;
}

}  // namespace lockstep::cli
