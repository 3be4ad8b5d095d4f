#pragma once

#include <filesystem>

#include "lockstep/formats/file.h"
#include "lockstep/report/record.h"

namespace lockstep {

/// One launch's event file for TensorBoard.
class EventLog {
 public:
  /// Makes the folder. TensorBoard will drop the points after `last_step`, which this launch is about to make again.
  EventLog(const std::filesystem::path& folder, int64_t last_step);

  /// Each number of a record of metrics becomes a scalar under its split and set: train/loss, eval/SET/loss.
  void append(const Record& record);

 private:
  File file_;
};

}  // namespace lockstep
