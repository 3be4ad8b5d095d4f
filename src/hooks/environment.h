#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "lockstep/core/path.h"

namespace lockstep {

/// The environment variables of hooks. Any thread may use it.
class HookEnvironment {
 public:
  /// Copies this process's variables, but for those with which a program would take itself for a rank of our job.
  HookEnvironment();

  void set_run_folder(const Path& folder);
  /// Each is NAME=VALUE.
  std::vector<std::string> assignments() const;

 private:
  std::vector<std::string> inherited_;
  mutable std::mutex mutex_;
  Path run_folder_;
};

}  // namespace lockstep
