#include "lockstep/tasks/task.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <numbers>

#include "lockstep/core/error.h"
#include "lockstep/models/language_model.h"
#include "lockstep/models/resnet.h"
#include "lockstep/models/vit.h"
#include "lockstep/ops/cross_entropy.h"

namespace lockstep {
namespace {

Value logits_of(const Scope& scope, Value inputs, const ModelConfig& model) {
  if (const auto* resnet = std::get_if<ResNetConfig>(&model)) return models::resnet(scope, inputs, *resnet);
  if (const auto* vit = std::get_if<VitConfig>(&model)) return models::vit(scope, inputs, *vit);
  return models::language_model(scope, inputs, std::get<LanguageModelConfig>(model));
}

/// Of images, or of each next token. Evaluation reports the plain cross-entropy, so that runs with and without
/// smoothing compare.
auto classification(const Config& config) {
  const ClassifierConfig* classifier = classifier_of(config.model);
  const int64_t classes =
      (classifier != nullptr ? classifier->classes : std::get<LanguageModelConfig>(config.model).vocabulary).value();
  return [model = config.model, classes, smoothing = static_cast<float>(config.train.label_smoothing)](
             const Scope& scope, Value inputs, Value labels) -> Objective {
    using ops::CrossEntropy;
    const Value logits = logits_of(scope, inputs, model);
    const auto sums =
        (scope / "loss").emit_all(CrossEntropy{classes, scope.training() ? smoothing : 0}, logits, labels);
    return {sums[CrossEntropy::kLoss], sums[CrossEntropy::kCount], {{"accuracy", sums[CrossEntropy::kCorrect]}}};
  };
}

/// A model may have more classes than the data uses, but not fewer.
Setting enough_classes(const std::string& key, std::optional<int64_t> stated, int64_t needed) {
  if (stated && *stated < needed)
    refuse("{} is {}, but the data has {}; raise it, or leave it out", key, *stated, needed);
  return {key, std::to_string(stated.value_or(needed))};
}

Setting per_channel(const std::string& key, const std::vector<double>& stated, const std::vector<double>& measured) {
  if (!stated.empty() && stated.size() != measured.size()) {
    refuse("{} must have one number for each of the images' {} channels, got {}", key, measured.size(), stated.size());
  }
  return {key, fmt::format("[{}]", fmt::join(stated.empty() ? measured : stated, ","))};
}

/// The keys of `model` that the data tells.
std::vector<Setting> complete_model(const ModelConfig& model, const Data& data) {
  const ClassifierConfig* stated = classifier_of(model);
  if (stated == nullptr)
    return {enough_classes("model.vocabulary", std::get<LanguageModelConfig>(model).vocabulary, data.classes)};
  const Shape& image = data.layout.input.shape;
  const std::vector<std::string>& names = stated->class_names.empty() ? data.class_names : stated->class_names;
  return {enough_classes("model.classes", stated->classes, std::max(data.classes, std::ssize(names))),
          texts_setting("model.class_names", names),
          {"model.image_size", fmt::format("[{},{}]", image[0], image[1])},
          {"model.channels", std::to_string(image[2])},
          per_channel("model.pixel_mean", stated->pixel_mean, data.pixel_mean),
          per_channel("model.pixel_deviation", stated->pixel_deviation, data.pixel_deviation)};
}

}  // namespace

Task make_task(const Config& config, int64_t memory_limit, DataIndex index, int threads) {
  Task task{.tokenizer = index.tokenizer.value_or(TokenizerFiles{})};
  task.data = load_data(config.data, memory_limit, std::move(index), threads);
  task.schedule = Schedule(config, task.data.train->size());
  std::vector<Setting> settings = complete_model(config.model, task.data);
  settings.insert(settings.end(), task.data.completions.begin(), task.data.completions.end());
  if (!config.schedule.warmup_epochs)
    settings.push_back({"schedule.warmup_steps", std::to_string(task.schedule.warmup_steps())});
  task.config = Config::from_resolved(config.resolved, settings);
  task.objective = classification(task.config);
  if (const auto* text = std::get_if<LanguageModelConfig>(&config.model)) task.tokens_per_sample = text->context;
  return task;
}

Task make_inference_task(const Config& config, Data samples) {
  return {.config = config, .data = std::move(samples), .objective = classification(config)};
}

std::vector<std::pair<std::string, double>> Task::derived_metrics(double loss, double count) const {
  std::vector<std::pair<std::string, double>> metrics;
  if (tokens_per_sample > 0) metrics.emplace_back("perplexity", std::exp(loss / count));
  if (data.eval_text_bytes > 0) {
    metrics.emplace_back("bits_per_byte", loss / std::numbers::ln2 / static_cast<double>(data.eval_text_bytes));
  }
  return metrics;
}

}  // namespace lockstep
