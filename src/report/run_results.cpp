#include "report/run_results.h"

#include <algorithm>
#include <array>

#include "lockstep/core/activity.h"
#include "report/metrics_lines.h"

namespace lockstep {
namespace {

/// Adds the leaves of a JSON object under their dotted keys.
void add_leaves(const nlohmann::json& object, const std::string& prefix,
                std::map<std::string, nlohmann::json>& leaves) {
  for (const auto& field : object.items()) {
    const nlohmann::json& value = field.value();
    if (value.is_object()) {
      add_leaves(value, prefix + field.key() + ".", leaves);
    } else {
      leaves[prefix + field.key()] = value.is_array() || value.is_null() ? nlohmann::json(value.dump()) : value;
    }
  }
}

std::map<std::string, nlohmann::json> leaves_of(const std::string& text) {
  std::map<std::string, nlohmann::json> leaves;
  const auto document = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (document.is_object()) add_leaves(document, "", leaves);
  return leaves;
}

/// Empty if the key has no string, or is null.
std::string word_at(const std::map<std::string, nlohmann::json>& leaves, const std::string& key) {
  const auto leaf = leaves.find(key);
  return leaf != leaves.end() && leaf->second.is_string() && leaf->second != "null" ? leaf->second.get<std::string>()
                                                                                    : "";
}

void read_records(const std::filesystem::path& metrics, RunResults& results) {
  static constexpr std::array kCounts{"step", "samples", "tokens", "task"};
  for_each_metrics_line(metrics, [&](const std::string& /*line*/, const nlohmann::json& record) {
    activity::pulse();
    results.step = record["step"];
    if (record["split"] != "eval") {
      if (record.contains("loss") && record["loss"].is_number()) {
        results.figures["train/loss"] = record["loss"];
      } else {
        results.figures.erase("train/loss");  // An earlier loss would hide that the run has diverged.
      }
      return;
    }
    const std::string set = series_of(record);
    if (std::ranges::count(results.sets, set) == 0) results.sets.push_back(set);
    RunResults::Figures& figures = results.evaluations[results.step];
    for (const auto& field : record.items()) {
      const bool is_metric = field.value().is_number() && std::ranges::count(kCounts, field.key()) == 0;
      if (is_metric) figures[set + "/" + field.key()] = field.value();
    }
  });
}

std::optional<Criterion> criterion_of(const RunResults& results) {
  const std::string metric = word_at(results.settings, "checkpoint.best.metric");
  if (metric.empty() || results.sets.empty()) return {};
  const std::string set = word_at(results.settings, "checkpoint.best.set");
  return Criterion{(set.empty() ? results.sets.front() : "eval/" + set) + "/" + metric,
                   word_at(results.settings, "checkpoint.best.mode") == "max"};
}

}  // namespace

RunResults::RunResults(const RunOnRecord& run) : settings(leaves_of(run.config)) {
  read_records(run.metrics, *this);
  std::map<std::string, nlohmann::json> summary = leaves_of(run.summary);
  status = summary["status"].is_string() ? summary["status"].get<std::string>() : "unfinished";
  if (summary["step"].is_number()) step = summary["step"];
  parameters = summary["parameters"];

  criterion = criterion_of(*this);
  // The summary goes before the records, since the choice of the best starts over with a new task or other data.
  if (summary["best.step"].is_number()) {
    kept_step = summary["best.step"].get<int64_t>();
  } else if (criterion) {
    kept_step = best_step_by(*criterion);
  }
  if (evaluations.empty()) return;
  eval_step = kept_step && evaluations.contains(*kept_step) ? *kept_step : evaluations.rbegin()->first;
  figures.merge(Figures(evaluations.at(*eval_step)));
}

std::optional<int64_t> RunResults::best_step_by(const Criterion& metric) const {
  std::optional<int64_t> best;
  for (const auto& [at_step, values] : evaluations) {
    if (at_step == 0 || !values.contains(metric.name)) continue;  // No checkpoint holds step 0.
    if (!best || metric.prefers(values.at(metric.name), evaluations.at(*best).at(metric.name))) best = at_step;
  }
  return best;
}

}  // namespace lockstep
