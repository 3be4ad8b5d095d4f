#include "lockstep/tasks/task.h"

#include <cmath>
#include <numbers>

#include "lockstep/core/error.h"
#include "tasks/continual.h"
#include "tasks/task_kinds.h"

namespace lockstep {
namespace {

TaskKind task_kind_of(const Config& config) {
  switch (config.family->kind) {
    case ModelKind::kImageClassifier:
      return image_classification();
    case ModelKind::kTextDecoder:
      return language_modeling();
    case ModelKind::kTranslator:
      return translation();
    case ModelKind::kGraphSearcher:
      return graph_search();
  }
  fail("{} is of no kind that has a task", config.family->name);
}

/// `text_bytes` is the length of the text that the evaluation predicts, or 0 if it is unknown.
Record summarize_plainly(bool is_text, int64_t text_bytes, std::span<const MetricSums> of_phase, History& /*history*/) {
  const MetricSums& sums = of_phase.front();
  Record metrics = sums.record();
  const double loss = metrics.number("loss");
  if (is_text) metrics.add("perplexity", std::exp(loss));
  if (text_bytes > 0)
    metrics.add("bits_per_byte", loss * sums.count / std::numbers::ln2 / static_cast<double>(text_bytes));
  metrics.add("samples", static_cast<int64_t>(sums.samples));
  if (is_text) metrics.add("tokens", static_cast<int64_t>(sums.count));
  return metrics;
}

}  // namespace

Setting enough_classes(const std::string& key, std::optional<int64_t> stated, int64_t needed) {
  if (stated && *stated < needed)
    refuse("{} is {}, but the data has {}; raise it, or leave it out", key, *stated, needed);
  return {key, stated.value_or(needed)};
}

Task make_task(const Config& config, DataIndex index, const LoadLimits& limits) {
  const TaskKind kind = task_kind_of(config);
  Task task{.tokenizer = index.tokenizer.value_or(TokenizerFiles{})};
  task.data = config.data->load(std::move(index), limits);
  std::vector<Setting> completions = kind.complete_model(config, task.data);
  completions.insert(completions.end(), task.data.completions.begin(), task.data.completions.end());
  task.config = config.with(completions);

  task.summarize =
      std::bind_front(summarize_plainly, task.data.text.tokens_per_sample > 0, task.data.text.eval_text_bytes);
  if (config.continual)
    split_by_class(task, *config.continual, task.config.model->as<ImageClassifier>()->classes.value());

  std::vector<int64_t> samples;
  for (int64_t phase = 0; phase == 0 || phase < std::ssize(task.phases); ++phase)
    samples.push_back(task.train_data(phase).size());
  const RunLength length{config.train.steps, config.train.epochs, config.train.batch_size};
  task.schedule = Schedule(config.schedule, config.optimizer.rule->learning_rate, length, samples);
  if (!config.schedule.warmup_epochs)
    task.config = task.config.with({{"schedule.warmup_steps", task.schedule.warmup_steps()}});
  task.objective = kind.objective(task.config, task.data);
  return task;
}

Task make_inference_task(const Config& config, Data samples) {
  Task task{.config = config, .data = std::move(samples)};
  task.objective = task_kind_of(config).objective(config, task.data);
  return task;
}

}  // namespace lockstep
