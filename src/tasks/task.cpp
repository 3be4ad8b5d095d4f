#include "lockstep/tasks/task.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <numbers>

#include "lockstep/core/error.h"
#include "tasks/objectives.h"

namespace lockstep {
namespace {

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
  task.objective = classification(task.config, task.data.start_token);
  return task;
}

Task make_inference_task(const Config& config, Data samples) {
  return {.config = config, .data = std::move(samples), .objective = classification(config, /*start=*/0)};
}

std::vector<std::pair<std::string, double>> Task::derived_metrics(double loss, double count) const {
  std::vector<std::pair<std::string, double>> metrics;
  if (data.tokens_per_sample > 0) metrics.emplace_back("perplexity", std::exp(loss / count));
  if (data.eval_text_bytes > 0) {
    metrics.emplace_back("bits_per_byte", loss / std::numbers::ln2 / static_cast<double>(data.eval_text_bytes));
  }
  return metrics;
}

}  // namespace lockstep
