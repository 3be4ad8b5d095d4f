#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "lockstep/formats/file.h"
#include "lockstep/report/record.h"

namespace lockstep {

/// metrics.jsonl: one record a line, in the order of their steps.
class MetricsLog {
 public:
  /// Drops the records after `last_step`, which a resumed run is about to make again, and a line that a crash tore.
  MetricsLog(const std::filesystem::path& path, int64_t last_step);

  void append(const Record& record) { file_.write(record.json() + "\n"); }
  void sync() { file_.sync(); }

  /// The newest evaluation among the records that were kept.
  const std::optional<Record::Json>& earlier_evaluation() const { return earlier_evaluation_; }
  bool evaluated_at_last_step() const { return evaluated_at_last_step_; }

 private:
  File trim(const std::filesystem::path& path, int64_t last_step);

  std::optional<Record::Json> earlier_evaluation_;
  bool evaluated_at_last_step_ = false;
  File file_;
};

}  // namespace lockstep
