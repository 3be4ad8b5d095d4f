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
  char state = 0;  ///< 'Z' for a zombie.
  pid_t parent = 0;
  pid_t session = 0;
};

/// Reads a process's entry from /proc. Empty if there is no such process.
std::optional<ProcessEntry> find_process(pid_t id);

std::vector<ProcessEntry> children_of(pid_t parent);

/// On destruction, kills every process that this one has started since construction, orphans included. A daemon that
/// has left the session, such as a shared ssh connection, is spared.
class Reaper {
 public:
  Reaper();
  ~Reaper();
  Reaper(const Reaper&) = delete;
  Reaper& operator=(const Reaper&) = delete;

 private:
  // Children from before construction, which are spared. A shell passes some through exec, as in `2> >(tee log)`.
  std::set<pid_t> inherited_;
};

}  // namespace lockstep
