#include "lockstep/report/page.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <map>
#include <span>

#include "lockstep/core/activity.h"
#include "lockstep/core/integer.h"
#include "report/comparison.h"
#include "report/metrics_lines.h"

namespace lockstep {
namespace {

/// A curve that never has more points than a screen shows. Past that, each is the mean of twice as many records.
class Curve {
 public:
  void add(double step, double value) {
    if (sums_.size() == kMostPoints && sums_.back().records >= records_per_point_) halve();
    if (sums_.empty() || sums_.back().records >= records_per_point_) sums_.emplace_back();
    sums_.back() = sums_.back().plus({step, value, 1});
  }

  nlohmann::json points() const {
    nlohmann::json points;
    for (const Sum& sum : sums_) points.push_back(std::array{sum.steps / sum.records, sum.values / sum.records});
    return points;
  }

 private:
  static constexpr std::size_t kMostPoints = 2000;

  struct Sum {
    double steps = 0;
    double values = 0;
    double records = 0;

    Sum plus(const Sum& other) const { return {steps + other.steps, values + other.values, records + other.records}; }
  };

  void halve() {
    for (std::size_t at = 0; at < kMostPoints / 2; ++at) sums_[at] = sums_[2 * at].plus(sums_[2 * at + 1]);
    sums_.resize(kMostPoints / 2);
    records_per_point_ *= 2;
  }

  std::vector<Sum> sums_;
  double records_per_point_ = 1;
};

/// By metric, then by series.
nlohmann::json curves_in(const std::filesystem::path& metrics) {
  std::map<std::pair<std::string, std::string>, Curve> curves;
  for_each_metrics_line(metrics, [&](const std::string& /*line*/, const nlohmann::json& record) {
    const std::string series = series_of(record);
    for (const auto& field : record.items()) {
      if (field.key() == "step" || !field.value().is_number()) continue;
      curves[{field.key(), series}].add(record["step"], field.value());
    }
    activity::pulse();
  });
  nlohmann::json all = nlohmann::json::object();
  for (const auto& [name, curve] : curves) all[name.first][name.second] = curve.points();
  return all;
}

nlohmann::json comparison_for_the_page(const Comparison& table) {
  nlohmann::json rows = nlohmann::json::array();
  for (const Comparison::Row& row : table.rows) rows.push_back({{"run", row.run}, {"cells", row.cells}});
  return {{"metric", table.criterion.name},
          {"highest", table.criterion.highest},
          {"columns", table.columns},
          {"config_keys", table.config_keys},
          {"rows", rows}};
}

/// With no "<" in it, nothing that users have written can end the element that holds it.
std::string embeddable(const nlohmann::json& data) {
  std::string embedded;
  for (const char byte : data.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)) {
    embedded += byte == '<' ? std::string_view("\\u003c") : std::string_view(&byte, 1);
  }
  return embedded;
}

}  // namespace

std::string report_page(const std::vector<RunOnRecord>& runs) {
  nlohmann::json data = nlohmann::json::array();
  const Comparison comparison = compare_runs(runs);
  for (const RunOnRecord& run : runs) {
    data.push_back({{"name", run.name},
                    {"curves", curves_in(run.metrics)},
                    {"config", run.config},
                    {"summary", run.summary},
                    {"memory", run.memory}});
  }
  // Results by class have pictures, so only the best few runs show theirs.
  constexpr std::size_t kMostRunsByClass = 4;
  for (const Comparison::Row& row : std::span(comparison.rows).first(std::min(kMostRunsByClass, runs.size())))
    data[row.run]["classes"] = runs[row.run].classes;
  std::string page =
#include <page.html.inc>
      ;
  constexpr std::string_view kScriptSlot = "SCRIPT_OF_CLASSES";
  page.replace(page.find(kScriptSlot), kScriptSlot.size(),
#include <classes.js.inc>
  );
  const auto fill = [&](std::string_view slot, const nlohmann::json& value) {
    page.replace(page.find(slot), slot.size(), embeddable(value));
  };
  // The later slot is filled first, so that no search passes over users' text.
  fill("COMPARISON_AS_JSON", comparison_for_the_page(comparison));
  fill("RUNS_AS_JSON", data);
  return page;
}

}  // namespace lockstep
