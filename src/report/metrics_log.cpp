#include "lockstep/report/metrics_log.h"

#include <nlohmann/json.hpp>

#include <fstream>

namespace lockstep {

MetricsLog::MetricsLog(const std::filesystem::path& path, int64_t last_step) : file_(trim(path, last_step)) {}

File MetricsLog::trim(const std::filesystem::path& path, int64_t last_step) {
  const std::filesystem::path temporary = temporary_name(path);
  File kept = File::create(temporary);
  if (std::filesystem::exists(path)) {
    File::open(path);  // An unreadable log must not pass for an empty one.
    std::ifstream old(path);
    for (std::string line; std::getline(old, line);) {
      const auto record = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
      if (!record.contains("step") || record["step"] > last_step) continue;
      kept.write(line + "\n");
      if (!record.contains("split") || record["split"] != "eval") continue;
      earlier_evaluation_ = {line};
      evaluated_at_last_step_ = record["step"] == last_step;
    }
  }
  kept.finish();
  commit_rename(temporary, path);
  return File::append_to(path);
}

}  // namespace lockstep
