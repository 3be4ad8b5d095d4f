#include "gpusim/scheduler.h"

#include <map>
#include <thread>
#include <vector>

#include "gpusim/memory.h"
#include "gpusim/settings.h"

namespace gpusim {
namespace {

struct Task {
  Attempt attempt;
  int unfinished_dependencies = 0;
  std::vector<TaskId> dependents;
};

TaskId next_id = 0;
std::map<TaskId, Task> unfinished;
TaskSet ready;

bool run_newest_ready_task() {
  const TaskId id = *ready.rbegin();
  const Task& task = unfinished.at(id);
  if (!task.attempt()) return false;
  for (const TaskId dependent : task.dependents) {
    if (--unfinished.at(dependent).unfinished_dependencies == 0) ready.insert(dependent);
  }
  ready.erase(id);
  unfinished.erase(id);
  return true;
}

}  // namespace

TaskId schedule(Attempt attempt, const TaskSet& after) {
  const TaskId id = next_id++;
  Task& task = unfinished[id] = {std::move(attempt)};
  for (const TaskId dependency : after) {
    if (is_finished(dependency)) continue;
    unfinished.at(dependency).dependents.push_back(id);
    ++task.unfinished_dependencies;
  }
  if (task.unfinished_dependencies == 0) ready.insert(id);
  return id;
}

bool is_finished(TaskId task) { return !unfinished.contains(task); }

bool advance_to(TaskId task) {
  if (is_finished(task)) return true;
  if (number_setting("GPUSIM_HALTED", 0) == 1) return false;
  const DeviceAccess access;
  while (!is_finished(task)) {
    if (!run_newest_ready_task()) return false;
  }
  return true;
}

void finish_all_tasks() {
  while (!unfinished.empty()) {
    if (!advance_to(unfinished.rbegin()->first)) std::this_thread::yield();
  }
}

}  // namespace gpusim
