#include "lockstep/tasks/task.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <numbers>

#include "lockstep/core/error.h"
#include "tasks/continual.h"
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

/// Tokens that were added to a tokenizer may lie beyond the model's table. Fine-tuning gives them rows, and anything
/// else can do without them as long as the text does.
Setting enough_tokens(std::optional<int64_t> stated, const Data& data, bool fine_tunes) {
  const bool lacks_only_added = stated && *stated < data.classes && *stated >= data.classes - data.added_tokens;
  if (lacks_only_added && fine_tunes) stated = data.classes;
  return enough_classes("model.vocabulary", stated,
                        lacks_only_added && data.highest_token < stated ? *stated : data.classes);
}

/// The keys of `model` that the data tells.
std::vector<Setting> complete_model(const Config& config, const Data& data) {
  const Model* model = config.model.get();
  if (const auto* text = model->as<TextModel>())
    return {enough_tokens(text->vocabulary, data, config.pretrained.has_value())};
  const auto* stated = model->as<ImageClassifier>();
  if (stated == nullptr) return {};
  const Shape& image = data.layout.input.shape;
  const std::vector<std::string>& names = stated->class_names.empty() ? data.class_names : stated->class_names;
  std::vector<Setting> settings{
      enough_classes("model.classes", stated->classes, std::max(data.classes, std::ssize(names))),
      texts_setting("model.class_names", names),
      {"model.image_size", fmt::format("[{},{}]", image[0], image[1])},
      {"model.channels", std::to_string(image[2])},
      per_channel("model.pixel_mean", stated->pixel_mean, data.pixel_mean),
      per_channel("model.pixel_deviation", stated->pixel_deviation, data.pixel_deviation)};
  if (stated->preprocessing.resize == Preprocessing::Resize::kAuto) {
    settings.push_back(text_setting("model.resize", image[0] == image[1] ? "crop" : "stretch"));
  }
  return settings;
}

/// `text_bytes` are those that the evaluation predicts, or 0.
Record summarize_plainly(bool is_text, int64_t text_bytes, std::span<const EvaluationSums> of_phase,
                         History& /*history*/) {
  const EvaluationSums& sums = of_phase.front();
  Record metrics;
  for (const auto& metric : sums.metrics) {
    const std::vector<double> means = sums.means(metric.first);
    metrics.add(metric.first, means.size() == 1 ? Record::Field(means.front()) : Record::list(means));
  }
  const double loss = metrics.number("loss");
  if (is_text) metrics.add("perplexity", std::exp(loss));
  if (text_bytes > 0)
    metrics.add("bits_per_byte", loss * sums.count / std::numbers::ln2 / static_cast<double>(text_bytes));
  metrics.add("samples", static_cast<int64_t>(sums.samples));
  if (is_text) metrics.add("tokens", static_cast<int64_t>(sums.count));
  return metrics;
}

}  // namespace

Task make_task(const Config& config, int64_t memory_limit, DataIndex index, int threads) {
  Task task{.tokenizer = index.tokenizer.value_or(TokenizerFiles{})};
  task.data = load_data(config.data, memory_limit, std::move(index), threads);
  std::vector<Setting> settings = complete_model(config, task.data);
  settings.insert(settings.end(), task.data.completions.begin(), task.data.completions.end());
  task.config = Config::from_resolved(config.resolved, settings);

  task.summarize = std::bind_front(summarize_plainly, task.data.tokens_per_sample > 0, task.data.eval_text_bytes);
  if (config.continual)
    split_by_class(task, *config.continual, task.config.model->as<ImageClassifier>()->classes.value());
  std::vector<int64_t> samples;
  for (int64_t phase = 0; phase == 0 || phase < std::ssize(task.phases); ++phase)
    samples.push_back(task.train_data(phase).size());
  task.schedule = Schedule(config, samples);
  if (!config.schedule.warmup_epochs) {
    task.config = Config::from_resolved(task.config.resolved,
                                        {{"schedule.warmup_steps", std::to_string(task.schedule.warmup_steps())}});
  }
  task.objective = objective_of(task.config, task.data.start_token);
  return task;
}

Task make_inference_task(const Config& config, Data samples) {
  return {.config = config, .data = std::move(samples), .objective = objective_of(config, /*start=*/0)};
}

}  // namespace lockstep
