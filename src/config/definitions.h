#pragma once

#include "lockstep/config/config.h"
#include "lockstep/keys/keys.h"

namespace lockstep {

/// Reads every key of a config, with its range and default. Leaves `resolved` and `keys` empty.
Config read_definitions(Keys& root, const Path& default_output_dir);

DataConfig read_data(Keys& in, const Config& config);

/// For a message: the families of these kinds, as "a", "b" or "c".
std::string families_of(const std::vector<ModelKind>& kinds);

}  // namespace lockstep
