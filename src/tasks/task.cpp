#include "lockstep/tasks/task.h"

#include <cmath>
#include <numbers>

#include "lockstep/core/error.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "tasks/continual.h"
#include "tasks/multiple_choice.h"
#include "tasks/task_kinds.h"

namespace lockstep {
namespace {

TaskKind task_kind_of(const Config& config) {
  switch (config.family->kind) {
    case ModelKind::kImageClassifier:
      return image_classification();
    case ModelKind::kTextDecoder:
      return config.source_type->holds_preferences ? preference_optimization() : language_modeling();
    case ModelKind::kTextEncoder:
      return text_classification();
    case ModelKind::kTranslator:
      return translation();
    case ModelKind::kGraphSearcher:
      return graph_search();
  }
  fail("{} is of no kind that has a task", config.family->name);
}

Record summarize_plainly(bool is_text, const EvaluationSet& set, std::span<const MetricSums> of_phase,
                         History& /*history*/) {
  const MetricSums& sums = of_phase.front();
  if (!set.questions.empty()) return score_questions(set.questions, sums.sample_losses);
  Record metrics = sums.record();
  if (sums.classes) metrics.add(sums.classes->record());
  const double loss = metrics.number("loss");
  if (is_text) metrics.add("perplexity", std::exp(loss));
  if (set.text_bytes > 0)
    metrics.add("bits_per_byte", loss * sums.count / std::numbers::ln2 / static_cast<double>(set.text_bytes));
  metrics.add("samples", static_cast<int64_t>(sums.samples));
  if (is_text) metrics.add("tokens", static_cast<int64_t>(sums.count));
  return metrics;
}

RunLength length_of(const TrainConfig& train, const Data& data) {
  if (!train.tokens) return {train.steps, train.epochs, train.batch_size};
  const double steps = std::ceil(static_cast<double>(*train.tokens) /
                                 (static_cast<double>(train.batch_size) * data.text.tokens_per_sample));
  if (steps > kMaxSteps)
    refuse("train.tokens comes to more than {} steps; lower it, or raise train.batch_size", format_count(kMaxSteps));
  return {.steps = static_cast<int64_t>(steps), .batch_size = train.batch_size};
}

}  // namespace

void log_mix(const Task& task) {
  const double samples =
      static_cast<double>(task.schedule.total_steps()) * static_cast<double>(task.config.train.batch_size);
  for (const auto& [name, share, part] : task.data.mix) {
    log::info("{}: {:.3g}% of the mix; its {} will be repeated {:.2f} times", name, 100 * share,
              count_of(part->size(), "sample"), share * samples / static_cast<double>(part->size()));
  }
}

void warn_of_misleading_scores(const Task& task) {
  if (!task.data.leak.empty()) log::warning_line(task.data.leak);
  const auto steps = static_cast<double>(task.schedule.total_steps());
  const double first_share = task.config.train.average > 0 ? std::pow(task.config.train.average, steps - 1) : 0;
  if (first_share < 0.05 || steps < 10) return;
  log::warn(
      "with train.average {}, the weights of step 1 will still be {:.0f}% of the average that is evaluated and "
      "exported; for this run's length, set it to about {:.6g}",
      task.config.train.average, 100 * first_share, 1 - 10 / (steps + 10));
}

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

  if (kind.add_targets != nullptr) kind.add_targets(task);

  task.summarize = std::bind_front(summarize_plainly,
                                   task.data.text.tokens_per_sample > 0 && !config.source_type->holds_preferences);
  if (config.continual)
    split_by_class(task, *config.continual, task.config.model->as<ImageClassifier>()->classes.value());

  std::vector<int64_t> samples;
  for (int64_t phase = 0; phase == 0 || phase < std::ssize(task.phases); ++phase)
    samples.push_back(task.train_data(phase).size());
  task.schedule =
      Schedule(config.schedule, config.optimizer.peak_learning_rate(), length_of(config.train, task.data), samples);
  if (!config.schedule.warmup_epochs)
    task.config = task.config.with({{"schedule.warmup_steps", task.schedule.warmup_steps()}});
  task.objective = kind.objective(task.config, task.data);
  return task;
}

Task make_inference_task(const Config& config, Data samples) {
  Task task{.config = config, .data = std::move(samples)};
  const TaskKind kind = config.source_type->holds_preferences ? language_modeling() : task_kind_of(config);
  task.objective = kind.objective(config, task.data);
  return task;
}

}  // namespace lockstep
