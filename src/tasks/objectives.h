#pragma once

#include "lockstep/tasks/task.h"

namespace lockstep {

/// The cross-entropy of an image's class, or of each next token. `start` is what a translation's decoder reads first.
ObjectiveFunction classification(const Config& config, Token start);

}  // namespace lockstep
