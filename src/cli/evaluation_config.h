#pragma once

#include "cli/arguments.h"
#include "lockstep/train/saved_model.h"

namespace lockstep::cli {

/// The model's config, with the data of the PATHs or of --config, and then the command line's settings.
Config evaluation_config(const Arguments& arguments, const SavedModel& model);

}  // namespace lockstep::cli
