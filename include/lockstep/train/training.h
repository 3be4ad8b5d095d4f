#pragma once

#include <optional>

#include "lockstep/core/stopwatch.h"
#include "lockstep/hooks/hooks.h"
#include "lockstep/replica/machine.h"
#include "lockstep/report/record.h"
#include "lockstep/train/resume.h"

namespace lockstep {

struct TrainingOptions {
  ResumeOptions resume;
  std::optional<int64_t> stop_after;  ///< Save and stop at this step, with the schedule unchanged.
  Stopwatch since_launch;
  std::string launch_options;  ///< Such as " --ranks 2", for the command that is suggested after a stop.
  std::optional<Path> trace;   ///< Profile a few steps, and write their trace here.
  bool debug = false;          ///< See PlanOptions.
  std::vector<std::string> dump;
  std::optional<int64_t> dump_step;  ///< By default, the launch's first step.
  Hooks& hooks;                      ///< Training starts and feeds them, and the caller finishes them.
};

struct TrainingResult {
  std::string summary;       ///< As JSON. Only rank 0 has it.
  bool interrupted = false;  ///< Stopped by a signal or the time limit.
};

/// Collective. Trains, or goes on training.
TrainingResult train(const Machine& machine, const Config& config, const TrainingOptions& options);

}  // namespace lockstep
