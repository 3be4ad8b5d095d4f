#pragma once

#include <optional>

#include "cli/command.h"
#include "cli/options.h"

namespace lockstep::cli {

/// If no launcher started this process and the command needs several ranks, runs it again through mpirun, and returns
/// its status. Under a launcher, it refuses a --ranks that differs from the launcher's. With `outlives_readers`, the
/// job goes on when nothing reads its output any more.
std::optional<ExitStatus> launch_if_needed(const Invocation& invocation, const LaunchOptions& launch,
                                           const ComputeOptions& compute, bool outlives_readers = false);

/// Runs a training job through mpirun, and starts it again up to `most_restarts` times if it fails.
ExitStatus launch_with_restarts(const Invocation& invocation, const LaunchOptions& launch, const Path& run_folder,
                                int most_restarts);

}  // namespace lockstep::cli
