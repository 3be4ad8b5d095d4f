#pragma once

#include "lockstep/model/model.h"

namespace lockstep {

/// One family for each file in src/models, in the order of the files' names. CMake writes this function.
const std::vector<Family>& all_families();

}  // namespace lockstep
