#pragma once

#include "lockstep/config/config.h"
#include "lockstep/keys/keys.h"

namespace lockstep {

/// Reads every key of a config, with its range and default. Leaves `resolved` and `keys` empty.
Config read_definitions(Keys& root, const Path& default_output_dir);

}  // namespace lockstep
