#include "gpusim/scheduler.h"

#include <map>
#include <queue>
#include <random>
#include <set>
#include <thread>

#include "gpusim/memory.h"
#include "gpusim/settings.h"

namespace gpusim {
namespace {

struct Task {
  Attempt attempt;
  TaskList after;
};

TaskId next_id = 0;
std::map<TaskId, Task> unfinished;

void append_on_demand(TaskId task, std::set<TaskId>& seen, TaskList& order) {
  if (is_finished(task) || !seen.insert(task).second) return;
  for (const TaskId dependency : unfinished.at(task).after) append_on_demand(dependency, seen, order);
  order.push_back(task);
}

TaskList newest_first(const TaskList& tasks) {
  std::map<TaskId, int> awaited;
  std::map<TaskId, TaskList> dependents;
  std::priority_queue<TaskId> ready;
  for (const TaskId task : tasks) {
    for (const TaskId dependency : unfinished.at(task).after) {
      if (is_finished(dependency)) continue;
      ++awaited[task];
      dependents[dependency].push_back(task);
    }
    if (awaited[task] == 0) ready.push(task);
  }
  TaskList order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const TaskId dependent : dependents[order.back()]) {
      if (--awaited[dependent] == 0) ready.push(dependent);
    }
  }
  return order;
}

}  // namespace

TaskId schedule(Attempt attempt, const TaskList& after) {
  unfinished[next_id] = {std::move(attempt), after};
  return next_id++;
}

bool is_finished(TaskId task) { return !unfinished.contains(task); }

bool advance_to(TaskId task) {
  static std::mt19937 coin;
  static bool on_demand = true;
  if (number_setting("GPUSIM_HALTED", 0) == 1) return is_finished(task);

  std::set<TaskId> seen;
  TaskList needed;
  append_on_demand(task, seen, needed);
  const DeviceAccess access;
  for (const TaskId next : on_demand ? needed : newest_first(needed)) {
    if (!unfinished.at(next).attempt()) return false;
    unfinished.erase(next);
  }
  on_demand = coin() % 2 == 0;
  return true;
}

void finish_all_tasks() {
  while (!unfinished.empty()) {
    if (!advance_to(unfinished.rbegin()->first)) std::this_thread::yield();
  }
}

}  // namespace gpusim
