#pragma once

#include "lockstep/model/model.h"

namespace lockstep {

/// One for each file in src/models, in the order of the files' names. CMake writes this function, because a static
/// library would drop objects that register themselves.
const std::vector<Family>& all_families();

}  // namespace lockstep
