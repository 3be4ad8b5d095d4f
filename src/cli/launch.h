#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/arguments.h"

namespace lockstep::cli {

/// For a process that no launcher started. If the command needs several ranks, or restarts, runs it through mpirun with
/// `words` as its arguments, and returns its status.
std::optional<ExitStatus> launch_if_needed(const Arguments& arguments, std::vector<std::string> words);

}  // namespace lockstep::cli
