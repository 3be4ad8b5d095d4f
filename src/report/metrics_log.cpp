#include "lockstep/report/metrics_log.h"

#include <algorithm>

#include "lockstep/core/error.h"
#include "report/metrics_lines.h"

namespace lockstep {

MetricsLog::MetricsLog(const std::filesystem::path& path, int64_t last_step, const std::filesystem::path& superseded) {
  replace_file(path, [&](File& kept) {
    if (!std::filesystem::exists(path)) return;
    std::optional<File> later;
    std::optional<int64_t> evaluated_step;
    for_each_metrics_line(path, [&](const std::string& line, const nlohmann::json& record) {
      const int64_t step = record["step"];
      if (step > last_step || last_step == 0) {
        if (!later) later.emplace(File::append_to(superseded));
        return later->write(line + "\n");
      }
      kept.write(line + "\n");
      if (record["split"] != "eval" || std::exchange(evaluated_step, step) == step) return;
      earlier_evaluation_ = {line};
      evaluated_at_last_step_ = step == last_step;
    });
    if (later) later->finish();
  });
  file_.emplace(File::append_to(path));
}

void MetricsLog::append(const Record& record) {
  const std::string line = record.json() + "\n";
  const int64_t size = file_->size();
  try {
    file_->write(line);
  } catch (const Error&) {
    unwritten_ = line.substr(std::clamp<int64_t>(file_->size() - size, 0, std::ssize(line)));
    throw;
  }
}

void MetricsLog::sync() {
  file_->write(std::exchange(unwritten_, ""));
  file_->sync();
}

void MetricsLog::move_to(const std::filesystem::path& path) {
  if (!is_at(path)) {
    replace_file(path, [&](File& copy) {
      // Where another host has deleted them they are gone, and that must not keep the weights from being saved.
      std::ifstream lines(file_->through_descriptor());
      for (std::string line; std::getline(lines, line);) copy.write(line + "\n");
    });
  }
  file_.emplace(File::append_to(path));
}

void MetricsLog::replay(const std::function<void(const Training&)>& use) const {
  for_each_metrics_line(file_->through_descriptor(), [&](const std::string& /*line*/, const nlohmann::json& record) {
    const auto has = [&](const char* key) { return record.contains(key) && record[key].is_number(); };
    if (has("loss") && has("learning_rate")) use({record["step"], record["loss"], record["learning_rate"]});
  });
}

}  // namespace lockstep
