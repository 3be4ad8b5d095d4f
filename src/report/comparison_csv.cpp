#include "lockstep/report/comparison_csv.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "lockstep/report/csv.h"
#include "report/comparison.h"

namespace lockstep {
namespace {

std::string csv_cell(const nlohmann::json& value) {
  if (value.is_null()) return "";
  return value.is_string() ? csv_text(value.get<std::string>()) : value.dump();
}

}  // namespace

std::string comparison_csv(const std::vector<RunOnRecord>& runs) {
  const Comparison comparison = compare_runs(runs);
  std::vector<std::string> cells(comparison.columns.size());
  std::ranges::transform(comparison.columns, cells.begin(), csv_text);
  std::string csv = fmt::format("{}\r\n", fmt::join(cells, ","));
  for (const Comparison::Row& row : comparison.rows) {
    std::ranges::transform(row.cells, cells.begin(), csv_cell);
    csv += fmt::format("{}\r\n", fmt::join(cells, ","));
  }
  return csv;
}

}  // namespace lockstep
