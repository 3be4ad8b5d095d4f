#pragma once

#include <string>

#include "lockstep/config/config.h"

namespace lockstep {

/// Where the run's model is, and a command to run next. Empty if the run writes nothing.
std::string where_and_what_next(const Config& config, bool complete);

}  // namespace lockstep
