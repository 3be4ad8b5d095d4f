#pragma once

#include <sys/types.h>

#include <optional>
#include <set>
#include <string>
#include <vector>

namespace lockstep {

struct ProcessEntry {
  pid_t id = 0;
  std::string name;
  char state = 0;  ///< Z for a process that has ended.
  pid_t parent = 0;
  pid_t session = 0;
};

/// From /proc.
std::optional<ProcessEntry> find_process(pid_t id);

std::vector<ProcessEntry> children_of(pid_t parent);

/// Kills, at its end, what this process has started since its beginning, orphans included. A daemon that has left the
/// session, such as a shared connection of ssh, lives on.
class Reaper {
 public:
  Reaper();
  ~Reaper();
  Reaper(const Reaper&) = delete;
  Reaper& operator=(const Reaper&) = delete;

 private:
  std::set<pid_t> inherited_;  // A shell hands its children on through exec, such as the tee of `2> >(tee log)`.
};

}  // namespace lockstep
