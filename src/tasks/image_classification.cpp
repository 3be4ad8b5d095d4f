// An image classifier learns each image's label.

#include <algorithm>

#include "lockstep/core/error.h"
#include "lockstep/ops/choosing.h"
#include "tasks/objectives.h"
#include "tasks/task_kinds.h"

namespace lockstep {
namespace {

Setting per_channel(const std::string& key, const std::vector<double>& stated, const std::vector<double>& measured) {
  if (!stated.empty() && stated.size() != measured.size()) {
    refuse("{} must have one number for each of the images' {} channels, got {}", key, measured.size(), stated.size());
  }
  return {key, stated.empty() ? measured : stated};
}

std::vector<Setting> complete_classifier(const Config& config, const Data& data) {
  const ImageClassifier& stated = *config.model->as<ImageClassifier>();
  const Shape& image = data.layout.type_of(field::kImage).shape;
  const std::vector<std::string>& names = stated.class_names.empty() ? data.images.class_names : stated.class_names;
  std::vector<Setting> settings{
      enough_classes("model.classes", stated.classes, std::max(data.classes, std::ssize(names))),
      {"model.class_names", names},
      {"model.image_size", Json::array({image[0], image[1]})},
      {"model.channels", image[2]},
      per_channel("model.pixel_mean", stated.pixel_mean, data.images.pixel_mean),
      per_channel("model.pixel_deviation", stated.pixel_deviation, data.images.pixel_deviation)};
  if (stated.preprocessing.resize == Preprocessing::Resize::kAuto) {
    settings.push_back({"model.resize", image[0] == image[1] ? "crop" : "stretch"});
  }
  return settings;
}

ObjectiveFunction class_of_image(const Config& config, const Data& /*data*/) {
  return [config](const Scope& scope, const BatchFields& batch) {
    const Value labels = batch.at(field::kLabels);
    Value logits = config.model->as<ImageClassifier>()->classify(scope, batch.at(field::kImage));
    if (scope.training() && config.continual && config.continual->mask_classes) {
      logits = (scope / "loss").emit(ops::KeepGroup{config.continual->tasks}, logits, labels);
    }
    Objective objective;
    add_cross_entropy(objective, scope, loss_over(logits.shape().back(), scope, config), logits, labels);
    return objective;
  };
}

}  // namespace

TaskKind image_classification() { return {complete_classifier, class_of_image}; }

}  // namespace lockstep
