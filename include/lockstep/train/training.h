#pragma once

#include <optional>

#include "lockstep/report/record.h"
#include "lockstep/train/resume.h"
#include "lockstep/train/session.h"

namespace lockstep {

struct TrainingOptions {
  ResumePolicy resume = ResumePolicy::kIfUnchanged;
  std::optional<int64_t> stop_after;  ///< Save and stop at this step, with the schedule unchanged.
};

/// Collective. Trains, or goes on training, and returns the summary as JSON, which only rank 0 has.
std::string train(const Machine& machine, const Config& config, const TrainingOptions& options);

/// An `eval` record.
Record evaluation_record(int64_t step, const Record& metrics);

}  // namespace lockstep
