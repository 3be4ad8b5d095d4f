#pragma once

#include <string>

#include "lockstep/config/config.h"

namespace lockstep {

/// Where the run's model is, and a command to run next. `launch_options` are repeated in a command that resumes.
std::string where_and_what_next(const Config& config, const Path& run_folder, bool complete, bool has_tokenizer,
                                const std::string& launch_options);

}  // namespace lockstep
