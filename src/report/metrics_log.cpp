#include "lockstep/report/metrics_log.h"

#include "report/metrics_lines.h"

namespace lockstep {

MetricsLog::MetricsLog(const std::filesystem::path& path, int64_t last_step) : file_(trim(path, last_step)) {}

File MetricsLog::trim(const std::filesystem::path& path, int64_t last_step) {
  const std::filesystem::path temporary = temporary_name(path);
  File kept = File::create(temporary);
  if (std::filesystem::exists(path)) {
    for_each_metrics_line(path, [&](const std::string& line, const nlohmann::json& record) {
      if (record["step"] > last_step) return;
      kept.write(line + "\n");
      if (record["split"] != "eval") return;
      earlier_evaluation_ = {line};
      evaluated_at_last_step_ = record["step"] == last_step;
    });
  }
  kept.finish();
  commit_rename(temporary, path);
  return File::append_to(path);
}

}  // namespace lockstep
