#pragma once

#include "lockstep/tasks/task.h"

/// After which steps a run logs and evaluates.
namespace lockstep {

/// Whether a step is a multiple of an interval. An interval of 0 is never due.
inline bool is_due(int64_t step, int64_t interval) { return interval > 0 && step % interval == 0; }

bool record_is_due(const Task& task, int64_t step);
bool evaluation_is_due(const Task& task, int64_t step);

}  // namespace lockstep
