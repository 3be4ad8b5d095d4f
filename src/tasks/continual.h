#pragma once

#include "lockstep/tasks/task.h"

namespace lockstep {

/// Makes a task of images a sequence of phases, each with its own run of the model's `classes`.
void split_by_class(Task& task, const ContinualConfig& config, int64_t classes);

}  // namespace lockstep
