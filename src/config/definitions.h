#pragma once

#include "config/section.h"

namespace lockstep {

/// Reads every key of a config, with its range and default. Leaves `resolved` empty.
Config read_definitions(Section& root, const Path& default_output_dir);

ModelConfig read_model(Section& in);
DataConfig read_data(Section& in, const ModelConfig& model, bool pretrained);

}  // namespace lockstep
