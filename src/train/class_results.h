#pragma once

#include "lockstep/tasks/task.h"

namespace lockstep {

/// Writes an image classifier's predictions.csv and classes.json into the run folder, from a tally for each evaluation
/// set. A failure is a warning, since training can go on without them.
void write_class_results(const Path& folder, const Task& task, int64_t step, const std::vector<ClassTally>& tallies);

}  // namespace lockstep
