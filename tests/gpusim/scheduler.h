#pragma once

#include <cstdint>
#include <functional>
#include <vector>

/// Runs a task only when the host waits for something that depends on it. No single order shows every missing
/// dependency, so each wait tosses a coin, the same in every run, between two:
///
///   On demand     A stream goes as far as it can before it lets the streams that it waits for run.
///   Newest first  Of the tasks that are ready the newest runs, so a side stream overtakes the one that feeds it.
namespace gpusim {

/// Tasks are numbered as they are issued.
using TaskId = std::int64_t;
using TaskList = std::vector<TaskId>;

/// Returns false while it waits for another process, and is then called again.
using Attempt = std::function<bool()>;

/// `after` starts with the task before this one on its own stream.
TaskId schedule(Attempt attempt, const TaskList& after);

bool is_finished(TaskId task);

/// Runs tasks until this one has finished, or one has to wait. Returns whether it has finished.
bool advance_to(TaskId task);

/// Like the calls of CUDA that wait for the whole device, this has no deadline.
void finish_all_tasks();

}  // namespace gpusim
