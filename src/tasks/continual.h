#pragma once

#include "lockstep/tasks/task.h"

namespace lockstep {

/// Splits an image task into a sequence of phases, each with its own range of the model's `classes`.
void split_by_class(Task& task, const ContinualConfig& config, int64_t classes);

}  // namespace lockstep
