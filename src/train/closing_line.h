#pragma once

#include <string>

#include "lockstep/config/config.h"

namespace lockstep {

/// Where the run's model is, and a command to run next.
std::string where_and_what_next(const Config& config, const Path& run_folder, bool complete);

}  // namespace lockstep
