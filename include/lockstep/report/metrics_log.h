#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "lockstep/formats/file.h"
#include "lockstep/report/record.h"

namespace lockstep {

/// metrics.jsonl: one record a line, in the order of their steps.
class MetricsLog {
 public:
  /// The records after `last_step`, which a resumed run is about to make again, move to the end of the file
  /// `superseded`. With a `last_step` of 0 all records do. A line that a crash tore is dropped.
  MetricsLog(const std::filesystem::path& path, int64_t last_step, const std::filesystem::path& superseded);

  void append(const Record& record);
  /// It first writes what a failed append() has left out.
  void sync();

  bool is_at(const std::filesystem::path& path) const { return file_->is_at(path); }
  /// Goes on at `path`, with the records so far, even if their file has been deleted.
  void move_to(const std::filesystem::path& path);

  struct Training {
    int64_t step;
    double loss;
    double learning_rate;
  };
  /// Calls `use` for each record of training so far that has a finite loss.
  void replay(const std::function<void(const Training&)>& use) const;

  /// The first record of the newest evaluated step, among the records that were kept.
  const std::optional<Record::Json>& earlier_evaluation() const { return earlier_evaluation_; }
  bool evaluated_at_last_step() const { return evaluated_at_last_step_; }

 private:
  std::optional<Record::Json> earlier_evaluation_;
  bool evaluated_at_last_step_ = false;
  std::optional<File> file_;
  std::string unwritten_;
};

}  // namespace lockstep
