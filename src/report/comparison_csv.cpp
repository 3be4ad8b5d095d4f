#include "lockstep/report/comparison_csv.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "report/comparison.h"

namespace lockstep {
namespace {

std::string csv_text(std::string text) {
  // Spreadsheets run a cell that starts like a formula, even a quoted one. An apostrophe marks it as text.
  const std::size_t start = text.find_first_not_of(" \t\r\n");
  if (start != std::string::npos && text.find_first_of("=+-@") == start) text.insert(0, "'");
  // Semicolons and tabs separate the cells in some locales.
  if (text.find_first_of(",;\"\t\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char byte : text) quoted.append(byte == '"' ? 2 : 1, byte);
  return quoted + '"';
}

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
