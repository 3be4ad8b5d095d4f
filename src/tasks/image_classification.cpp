// An image classifier learns each image's label.

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "lockstep/core/activity.h"
#include "lockstep/core/error.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/nn/batch.h"
#include "lockstep/ops/choosing.h"
#include "lockstep/ops/vision.h"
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
  if (data.images.is_multi_label) settings.push_back({"model.multi_label", true});
  const Shape& evaluated = data.eval_layout().type_of(field::kImage).shape;
  settings.push_back(
      {"model.eval_image_size", evaluated == image ? Json() : Json::array({evaluated[0], evaluated[1]})});
  if (stated.preprocessing.resize == Preprocessing::Resize::kAuto) {
    settings.push_back({"model.resize", image[0] == image[1] ? "crop" : "stretch"});
  }
  return settings;
}

/// Empty for more images than any files hold, which only fake data has.
std::vector<int64_t> count_classes(const Dataset& images, int64_t classes) {
  constexpr int64_t kMostCounted = 25'000'000;
  if (images.size() > kMostCounted) return {};
  std::vector<int64_t> counts(classes);
  for (int64_t index = 0; index < images.size(); ++index) {
    activity::pulse();
    for (const std::int32_t label : images.labels(index)) ++counts[label];
  }
  return counts;
}

/// scikit-learn's balanced weights, which average 1 over the images. Empty if all are equal.
std::vector<float> balanced_weights(const std::vector<int64_t>& counts) {
  const auto present = static_cast<double>(std::ssize(counts) - std::ranges::count(counts, 0));
  const auto images = static_cast<double>(std::reduce(counts.begin(), counts.end()));
  std::vector<float> weights;
  weights.reserve(counts.size());
  for (const int64_t count : counts)
    weights.push_back(count > 0 ? static_cast<float>(images / present / static_cast<double>(count)) : 1);
  return std::ranges::count(weights, 1.0F) == std::ssize(weights) ? std::vector<float>{} : weights;
}

void add_image_targets(Task& task) {
  const ImageTraining& options = task.config.train.images;
  const ImageClassifier& model = *task.config.model->as<ImageClassifier>();
  Data& data = task.data;
  const bool is_binary = options.binary_loss.value_or(model.multi_label);
  if (model.multi_label && !is_binary)
    refuse(R"(images have several labels or none, so train.loss must be "binary"; leave it out)");
  if (options.binary_threshold > 0 && !is_binary)
    refuse(R"(train.binary_threshold needs train.loss "binary"; set that, or leave it out)");
  if (model.multi_label && options.balances_classes == true)
    refuse("train.class_weights weighs an image by its class, so each must have one label; leave it out");

  task.class_counts = count_classes(*data.train, model.classes.value());
  // The weights of a mix, and a sequence of tasks, already say how much each class is to count.
  const bool balances_by_default =
      task.config.pretrained && !model.multi_label && data.mix.empty() && !task.config.continual;
  data.other_eval_layout = SampleLayout::of_image(data.eval_layout().type_of(field::kImage).shape);
  SampleLayout& layout = data.layout;
  if (options.balances_classes.value_or(balances_by_default))
    layout.class_weights = balanced_weights(task.class_counts);
  if (!layout.class_weights.empty() || layout.mixing.is_on()) layout.fields.push_back({field::kWeight, f32({})});
  if (layout.mixing.is_on()) {
    layout.fields.push_back({field::kPartnerLabels, i32({}), /*holds_labels=*/true});
    layout.fields.push_back({field::kPartnerWeight, f32({})});
  }
  if (!is_binary) return;
  for (SampleLayout* each : {&layout, &*data.other_eval_layout})
    each->fields.push_back({field::kTargets, f32({model.classes.value()})});
}

/// Each row's binary loss. As with the other loss, only training changes the targets.
Value binary_losses(const Scope& loss, const Config& config, Value logits, const BatchFields& batch) {
  // Smoothing spreads one label over all classes, and moves each of several labels towards a half.
  const bool multi_label = config.model->as<Classifier>()->multi_label;
  const ops::BinaryCrossEntropy of_training{.smoothing = static_cast<float>(config.train.label_smoothing),
                                            .neutral = 1 / static_cast<float>(multi_label ? 2 : logits.shape().back()),
                                            .threshold = static_cast<float>(config.train.images.binary_threshold)};
  return loss.emit(loss.training() ? of_training : ops::BinaryCrossEntropy{}, logits, batch.at(field::kTargets),
                   batch.at(field::kLabels));
}

Objective score_logits(const Scope& loss, const Config& config, Value logits, const BatchFields& batch) {
  using ops::CrossEntropy;
  const CrossEntropy softmax = loss_over(logits.shape().back(), loss, config);
  const std::vector<Value> own = loss.emit_all(softmax, logits, batch.at(field::kLabels));
  Objective objective{.count = {own[CrossEntropy::kCount]}, .logits = logits};
  if (!config.model->as<Classifier>()->multi_label)
    objective.metrics.push_back({"accuracy", {own[CrossEntropy::kCorrect]}});

  const bool is_binary = batch.contains(field::kTargets);
  const Value losses = is_binary ? binary_losses(loss, config, logits, batch) : own[CrossEntropy::kLoss];
  objective.loss.push_back(
      loss.emit(ops::SumRows{}, losses, batch.contains(field::kWeight) ? batch.at(field::kWeight) : Value{}));
  if (!batch.contains(field::kPartnerLabels)) return objective;
  // The cross-entropy of mixed labels is the mix of their cross-entropies. The binary loss has mixed targets already.
  const Value partners = is_binary ? losses : loss.emit(softmax, logits, batch.at(field::kPartnerLabels));
  objective.loss.push_back(loss.emit(ops::SumRows{}, partners, batch.at(field::kPartnerWeight)));
  return objective;
}

ObjectiveFunction class_of_image(const Config& config, const Data& data) {
  return [config, with_noise = data.images.erases_with_noise](const Scope& scope, const BatchFields& batch) {
    const ImageClassifier& model = *config.model->as<ImageClassifier>();
    Value images = model.normalize(scope, batch.at(field::kImage));
    if (batch.contains(field::kErased)) {
      const Scope input = scope / "input";
      const Value positions = nn::stream_positions(scope, images.shape()[0]);
      images = input.emit(ops::Erase{with_noise, input.random()}, images, batch.at(field::kErased), positions);
    }
    Value logits = model.forward(scope, images);
    if (scope.training() && config.continual && config.continual->mask_classes) {
      logits = (scope / "loss").emit(ops::KeepGroup{config.continual->tasks}, logits, batch.at(field::kLabels));
    }
    return score_logits(scope / "loss", config, logits, batch);
  };
}

}  // namespace

TaskKind image_classification() { return {complete_classifier, class_of_image, add_image_targets}; }

void log_classes(const Task& task) {
  constexpr int64_t kMostNamed = 120;
  const std::vector<int64_t>& counts = task.class_counts;
  if (counts.empty()) return;
  std::vector<int64_t> labels(counts.size());
  std::iota(labels.begin(), labels.end(), 0);
  const bool names_all = std::ssize(labels) <= kMostNamed;
  if (!names_all) {
    std::ranges::stable_sort(labels, {}, [&](int64_t label) { return counts[label]; });
    labels.erase(labels.begin() + 10, labels.end() - 3);
  }
  std::vector<std::string> named;
  named.reserve(labels.size());
  for (const int64_t label : labels)
    named.push_back(fmt::format(R"("{:.40}" {})", task.config.model->as<Classifier>()->name_of(label),
                                format_count(counts[label])));
  log::info("the training images of {}: {}{}",
            names_all ? "each class"
                      : fmt::format("the rarest and the commonest of {} classes", format_count(std::ssize(counts))),
            fmt::join(named, ", "),
            task.data.layout.class_weights.empty() ? "" : "; the loss gives all classes the same weight");
}

}  // namespace lockstep
