#include "lockstep/tasks/task.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "lockstep/core/error.h"
#include "lockstep/models/gpt.h"
#include "lockstep/models/resnet.h"
#include "lockstep/ops/cross_entropy.h"

namespace lockstep {
namespace {

/// Evaluation reports the plain cross-entropy, so that runs with and without smoothing compare.
Objective classification(const Scope& scope, Value logits, Value labels, int64_t classes, double label_smoothing) {
  using ops::CrossEntropy;
  const CrossEntropy op{classes, scope.training() ? static_cast<float>(label_smoothing) : 0};
  const auto sums = (scope / "loss").emit_all(op, logits, labels);
  return {sums[CrossEntropy::kLoss], sums[CrossEntropy::kCount], {{"accuracy", sums[CrossEntropy::kCorrect]}}};
}

/// A model may have more classes than the data uses, but not fewer.
Setting enough_classes(const std::string& key, std::optional<int64_t> stated, const Data& data) {
  if (stated && *stated < data.classes) {
    refuse("{} is {}, but the data has {}; raise it, or leave it out", key, *stated, data.classes);
  }
  return {key, std::to_string(stated.value_or(data.classes))};
}

Setting per_channel(const std::string& key, const std::vector<double>& stated, const std::vector<double>& measured) {
  if (!stated.empty() && stated.size() != measured.size()) {
    refuse("{} must have one number for each of the images' {} channels, got {}", key, measured.size(), stated.size());
  }
  return {key, fmt::format("[{}]", fmt::join(stated.empty() ? measured : stated, ","))};
}

void join(Task& task, const ResNetConfig& stated) {
  const int64_t channels = task.data.layout.input.shape.back();
  if (stated.channels.value_or(channels) != channels) {
    refuse("model.channels is {}, but the images have {}; change it, or leave it out", *stated.channels, channels);
  }
  task.config = Config::from_resolved(
      task.config.resolved, {enough_classes("model.classes", stated.classes, task.data),
                             {"model.channels", std::to_string(channels)},
                             per_channel("model.pixel_mean", stated.pixel_mean, task.data.pixel_mean),
                             per_channel("model.pixel_deviation", stated.pixel_deviation, task.data.pixel_deviation)});
  task.objective = [model = std::get<ResNetConfig>(task.config.model), smoothing = task.config.train.label_smoothing](
                       const Scope& scope, Value images, Value labels) {
    return classification(scope, models::resnet(scope, images, model), labels, model.classes.value(), smoothing);
  };
}

void join(Task& task, const GptConfig& stated) {
  task.config =
      Config::from_resolved(task.config.resolved, {enough_classes("model.vocabulary", stated.vocabulary, task.data)});
  task.tokens_per_sample = stated.context;
  task.objective = [model = std::get<GptConfig>(task.config.model), smoothing = task.config.train.label_smoothing](
                       const Scope& scope, Value tokens, Value next_tokens) {
    return classification(scope, models::gpt(scope, tokens, model), next_tokens, model.vocabulary.value(), smoothing);
  };
}

}  // namespace

Task make_task(const Config& config, int64_t memory_limit) {
  Task task{.config = config, .data = load_data(config.data, memory_limit)};
  std::visit([&](const auto& model) { join(task, model); }, config.model);
  task.schedule = Schedule(config, task.data.train->size());
  if (!config.schedule.warmup_epochs) {
    const Setting warmup{"schedule.warmup_steps", std::to_string(task.schedule.warmup_steps())};
    task.config = Config::from_resolved(task.config.resolved, {warmup});
  }
  return task;
}

}  // namespace lockstep
