// What a config that an earlier version has saved meant, where that differs from today's defaults.

#include "lockstep/config/config.h"

namespace lockstep {

std::vector<Setting> settings_implied_by_age(const Json& saved) {
  const auto value_at = [&](const char* path) {
    return saved.is_object() ? saved.value(Json::json_pointer(path), Json()) : Json();
  };
  // A fine-tune on images from before train.class_weights had no weights, and normalized each micro-batch by itself.
  const bool tunes_on_images = !value_at("/model/pretrained").is_null() && !value_at("/model/pixel_mean").is_null();
  if (!tunes_on_images || !value_at("/train/class_weights").is_null()) return {};
  std::vector<Setting> settings{{"train.class_weights", "none"}, {"train.fit_head", false}};
  const Json batch_norm = value_at("/model/batch_norm");
  if (!value_at("/model/depth").is_null() && (batch_norm.is_null() || batch_norm == "auto"))
    settings.push_back({"model.batch_norm", "local"});
  return settings;
}

}  // namespace lockstep
