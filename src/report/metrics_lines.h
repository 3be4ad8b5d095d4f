#pragma once

#include <nlohmann/json.hpp>

#include <filesystem>
#include <fstream>
#include <string>

#include "lockstep/formats/file.h"

namespace lockstep {

/// Calls use(line, record) for each record of a metrics.jsonl, and so not for a line that a crash tore.
template <class Use>
void for_each_metrics_line(const std::filesystem::path& path, const Use& use) {
  File::open(path);  // An unreadable log must not pass for an empty one.
  std::ifstream lines(path);
  for (std::string line; std::getline(lines, line);) {
    const auto record = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!record.contains("step") || !record.contains("split")) continue;
    if (record["step"].is_number() && record["split"].is_string()) use(line, record);
  }
}

/// The name of a record's evaluation set. Empty if it has none.
inline std::string set_of(const nlohmann::json& record) {
  return record.contains("set") && record["set"].is_string() ? record["set"].get<std::string>() : "";
}

/// The series that a record belongs to: "train", "eval", or "eval/SET" for a named set.
inline std::string series_of(const nlohmann::json& record) {
  const std::string set = set_of(record);
  return record["split"].get<std::string>() + (set.empty() ? "" : "/" + set);
}

}  // namespace lockstep
