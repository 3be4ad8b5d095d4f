#pragma once

#include <cstdint>
#include <functional>
#include <set>

/// Runs the device's tasks as late as it may, and in the least expected order that their dependencies allow: of those
/// that are ready, always the newest. So two tasks that nothing orders run the other way round than they were issued.
namespace gpusim {

/// Tasks are numbered as they are issued.
using TaskId = std::int64_t;
using TaskSet = std::set<TaskId>;

/// Returns false while it waits for another process, and is then called again.
using Attempt = std::function<bool()>;

TaskId schedule(Attempt attempt, const TaskSet& after);

bool is_finished(TaskId task);

/// Runs tasks until this one has finished, or one has to wait. Returns whether it has finished.
bool advance_to(TaskId task);

/// Like the calls of CUDA that wait for the whole device, this has no deadline.
void finish_all_tasks();

}  // namespace gpusim
