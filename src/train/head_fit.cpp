#include "train/head_fit.h"

#include "lockstep/core/activity.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/replica/weights.h"
#include "train/logistic_regression.h"

namespace lockstep {
namespace {

struct ChosenImages {
  std::vector<int64_t> samples;
  std::vector<float> weights;  ///< By label() + 1. They make up for the images that are left out.
};

/// About 2,000 images, but at least 5 of each class. No class takes more than its share.
ChosenImages choose_images(const Task& task, int64_t classes) {
  constexpr int64_t kMostLookedAt = 2'000'000;
  const Dataset& images = *task.data.train;
  const int64_t share = std::max<int64_t>(5, ceil_div(2000, classes + (task.data.images.is_multi_label ? 1 : 0)));
  ChosenImages chosen;
  std::vector<int64_t> seen(classes + 1);
  for (int64_t position = 0; position < std::min(images.size(), kMostLookedAt); ++position) {
    activity::pulse();
    const int64_t sample = images.sample_at_position(position, task.config.train.seed);
    if (++seen[images.label(sample) + 1] <= share) chosen.samples.push_back(sample);
  }
  const std::vector<float>& class_weights = task.data.layout.class_weights;
  const double taken =
      static_cast<double>(chosen.samples.size()) / static_cast<double>(std::min(images.size(), kMostLookedAt));
  for (int64_t label = -1; label < classes; ++label) {
    const double stands_for = std::max(1.0, static_cast<double>(seen[label + 1]) / static_cast<double>(share));
    chosen.weights.push_back(
        static_cast<float>(taken * stands_for * (label >= 0 && !class_weights.empty() ? class_weights[label] : 1)));
  }
  return chosen;
}

}  // namespace

bool fit_head(const Task& task, Replica& replica, const Cluster& cluster, const std::function<bool()>& must_stop) {
  constexpr int64_t kMostClasses = 2000;
  const std::string head = ImageClassifier::kHeadLayer;
  const State& weight = replica.plan().states.at(head + ".weight");
  const int64_t classes = weight.logical_shape[0];
  if (!weight.trainable || !replica.plan().states.at(head + ".bias").trainable || classes > kMostClasses) return false;

  const activity::Phase phase("fitting the head");
  const ChosenImages chosen = choose_images(task, classes);
  log::info("fitting the new head on the features of {}", count_of(std::ssize(chosen.samples), "image"));
  const std::unique_ptr<const Dataset> images = subset_of(*task.data.train, chosen.samples);
  LabelledFeatures data{
      .width = weight.logical_shape[1], .classes = classes, .is_binary = task.data.layout.has(field::kTargets)};
  const auto keep = [&](int64_t sample, std::span<const float> features) {
    data.features.insert(data.features.end(), features.begin(), features.end());
    data.targets.resize(data.targets.size() + classes);
    for (const std::int32_t label : images->labels(sample)) data.targets[data.samples() * classes + label] = 1;
    data.weights.push_back(chosen.weights[images->label(sample) + 1]);
  };
  if (!replica.infer(*images, keep, must_stop)) return false;
  // If the features are not finite, training says which layer is at fault.
  if (!cluster.broadcast_flag(data.samples() > 1 && all_finite(data.features))) return false;

  LinearClassifier fitted;
  cluster.on_root([&] { fitted = fit_logistic_regression(std::move(data)); });
  replace_weights(replica, cluster, {{weight.name, fitted.weight}, {head + ".bias", fitted.bias}});
  return true;
}

}  // namespace lockstep
