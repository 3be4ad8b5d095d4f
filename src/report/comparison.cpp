#include "report/comparison.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <set>
#include <tuple>

namespace lockstep {
namespace {

using AllResults = std::vector<RunResults>;

/// The criterion of checkpoint.best, if the runs that have one agree, and most runs have its metric.
std::optional<Criterion> shared_criterion(const AllResults& all) {
  std::optional<Criterion> shared;
  for (const RunResults& run : all) {
    if (!run.criterion) continue;
    if (shared && shared != run.criterion) return {};
    shared = run.criterion;
  }
  const auto has_metric = [&](const RunResults& run) { return shared && run.figures.contains(shared->name); };
  return 2 * std::ranges::count_if(all, has_metric) >= std::ssize(all) ? shared : std::nullopt;
}

/// The metric that the most runs have been evaluated by, and among those the most telling.
Criterion commonest_criterion(const AllResults& all) {
  // Bits per byte do not depend on the tokenizer. Only text has a perplexity, which says more than its accuracy.
  const std::array<Criterion, 6> metrics{{{"bleu", true},
                                          {"bits_per_byte", false},
                                          {"perplexity", false},
                                          {"average_accuracy", true},
                                          {"accuracy", true},
                                          {"loss", false}}};
  Criterion commonest{"train/loss", false};
  int64_t most_runs = 0;
  for (const RunResults& run : all) {
    for (const std::string& set : run.sets) {
      for (const Criterion& metric : metrics) {
        const std::string name = set + "/" + metric.name;
        const int64_t runs =
            std::ranges::count_if(all, [&](const RunResults& any) { return any.figures.contains(name); });
        if (runs <= most_runs) continue;
        commonest = {name, metric.highest};
        most_runs = runs;
      }
    }
  }
  return commonest;
}

template <class Map>
nlohmann::json cell_at(const Map& values, const std::string& key) {
  return values.contains(key) ? nlohmann::json(values.at(key)) : nlohmann::json();
}

nlohmann::json cell_of(std::optional<int64_t> step) { return step ? nlohmann::json(*step) : nlohmann::json(); }

std::vector<std::string> differing_keys(const AllResults& all) {
  std::set<std::string> keys;
  for (const RunResults& run : all) {
    for (const auto& setting : run.settings) {
      // A run whose config is missing differs in nothing.
      const auto differs = [&](const RunResults& other) {
        return !other.settings.empty() && cell_at(other.settings, setting.first) != setting.second;
      };
      if (setting.first != "output_dir" && std::ranges::any_of(all, differs)) keys.insert(setting.first);
    }
  }
  return {keys.begin(), keys.end()};
}

bool has_rank(const RunResults& run, const Criterion& criterion) {
  return run.status == "completed" && run.figures.contains(criterion.name);
}

/// Completed runs come first, then the others that have the metric. The loss on the same data decides a tie.
std::vector<std::size_t> ranked_order(const AllResults& all, const Criterion& criterion) {
  const std::string loss = criterion.name.substr(0, criterion.name.rfind('/')) + "/loss";
  const auto place = [&](std::size_t index) {
    const RunResults::Figures& figures = all[index].figures;
    const auto value = [&](const std::string& name) { return figures.contains(name) ? figures.at(name) : 0.0; };
    return std::tuple(!has_rank(all[index], criterion), !figures.contains(criterion.name),
                      criterion.highest ? -value(criterion.name) : value(criterion.name), value(loss), index);
  };
  std::vector<std::size_t> order(all.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, place);
  return order;
}

}  // namespace

Comparison compare_runs(const std::vector<RunOnRecord>& runs) {
  const AllResults all(runs.begin(), runs.end());
  const Criterion criterion = shared_criterion(all).value_or(commonest_criterion(all));
  std::set<std::string> other_figures;
  for (const RunResults& run : all) {
    for (const auto& figure : run.figures) other_figures.insert(figure.first);
  }
  other_figures.erase(criterion.name);

  Comparison table{.criterion = criterion,
                   .columns = {"rank", "run", "status", criterion.name, "eval_step", "best_step", "step"},
                   .config_keys = differing_keys(all)};
  table.columns.insert(table.columns.end(), table.config_keys.begin(), table.config_keys.end());
  table.columns.insert(table.columns.end(), other_figures.begin(), other_figures.end());
  table.columns.emplace_back("parameters");

  for (const std::size_t index : ranked_order(all, criterion)) {
    const RunResults& run = all[index];
    std::vector<nlohmann::json> cells{
        has_rank(run, criterion) ? nlohmann::json(table.rows.size() + 1) : nlohmann::json(),
        runs[index].name,
        run.status,
        cell_at(run.figures, criterion.name),
        cell_of(run.eval_step),
        cell_of(run.kept_step ? run.kept_step : run.best_step_by(criterion)),
        run.step};
    for (const std::string& key : table.config_keys) cells.push_back(cell_at(run.settings, key));
    for (const std::string& name : other_figures) cells.push_back(cell_at(run.figures, name));
    cells.push_back(run.parameters);
    table.rows.push_back({index, std::move(cells)});
  }
  return table;
}

}  // namespace lockstep
