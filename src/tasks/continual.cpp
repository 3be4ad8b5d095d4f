#include "tasks/continual.h"

#include <fmt/format.h>

#include "lockstep/core/activity.h"

namespace lockstep {
namespace {

/// Each task's samples, with at most the first `per_class` of each class. Classes are grouped as ops::KeepGroup does
/// it.
std::vector<std::unique_ptr<const Dataset>> split(const char* what, const Dataset* whole, int64_t tasks,
                                                  int64_t classes, std::optional<int64_t> per_class) {
  constexpr int64_t kMostSamples = 100'000'000;
  const int64_t size = whole != nullptr ? whole->size() : 0;
  if (size > kMostSamples)
    refuse("continual can split at most {} samples, and the data has {}; use fewer", kMostSamples, size);
  std::vector<std::vector<int64_t>> of_task(tasks);
  std::vector<int64_t> of_class(classes);
  for (int64_t index = 0; index < size; ++index) {
    activity::pulse();
    const int64_t label = whole->label(index);
    if (++of_class[label] <= per_class.value_or(size)) of_task[label * tasks / classes].push_back(index);
  }
  std::vector<std::unique_ptr<const Dataset>> subsets;
  for (std::vector<int64_t>& samples : of_task) {
    if (samples.empty()) {
      refuse("task {} of {} has no {} samples; lower continual.tasks, or give `data` some of every class",
             subsets.size() + 1, tasks, what);
    }
    subsets.push_back(subset_of(*whole, std::move(samples)));
  }
  return subsets;
}

/// Row i of the history has the accuracy on each of the tasks up to i, after training on that one. It is empty
/// if the model was not trained on these tasks.
Record summarize_tasks(const EvaluationSet& /*set*/, std::span<const MetricSums> tasks, History& history) {
  MetricSums all = tasks.front();
  for (const MetricSums& task : tasks.subspan(1)) all.add(task);

  std::vector<double>& now = history.emplace_back();
  double average = 0;
  double forgetting = 0;
  for (std::size_t task = 0; task < tasks.size(); ++task) {
    now.push_back(tasks[task].means("accuracy").front());
    average += now.back() / static_cast<double>(tasks.size());
    if (task + 1 == tasks.size()) break;
    double best = 0;
    for (std::size_t row = 0; row + 1 < history.size(); ++row) {
      if (task < history[row].size()) best = std::max(best, history[row][task]);
    }
    forgetting += (best - now.back()) / static_cast<double>(tasks.size() - 1);
  }

  Record record{{"loss", all.means("loss").front()},
                {"accuracy", all.means("accuracy").front()},
                {"samples", static_cast<int64_t>(all.samples)},
                {"task", std::ssize(tasks)},
                {"average_accuracy", average}};
  if (std::ranges::none_of(history, &std::vector<double>::empty)) record.add("forgetting", forgetting);
  record.add("accuracy_matrix", Record::list(history));
  // Metrics that the model's layers add are reported for each task.
  for (const auto& metric : all.metrics) {
    if (metric.first == "loss" || metric.first == "accuracy") continue;
    History by_task;
    for (const MetricSums& task : tasks) by_task.push_back(task.means(metric.first));
    record.add(metric.first, Record::list(by_task));
  }
  return record;
}

}  // namespace

void split_by_class(Task& task, const ContinualConfig& config, int64_t classes) {
  if (config.tasks > classes)
    refuse("continual.tasks is {}, but there are only {} classes; lower it", config.tasks, classes);
  Data& data = task.data;
  if (data.images.is_multi_label) refuse("continual splits images by their class, so each must have one label");
  if (!data.mix.empty() || data.eval_sets.size() > 1)
    refuse("continual needs data.train without weights, and one set in data.eval");
  auto train = split("training", data.train.get(), config.tasks, classes, config.samples_per_class);
  auto eval = split("evaluation", data.eval_sets.empty() ? nullptr : data.eval_sets.front().samples.get(), config.tasks,
                    classes, config.eval_samples_per_class);
  for (int64_t index = 0; index < config.tasks; ++index)
    task.phases.push_back({std::move(train[index]), std::move(eval[index])});
  task.summarize = summarize_tasks;
}

}  // namespace lockstep
