#include "hooks/environment.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <string_view>

namespace lockstep {
namespace {

constexpr const char* kRunFolderAssignment = "LOCKSTEP_RUN_FOLDER=";

bool describes_this_job(std::string_view assignment) {
  static constexpr std::array kStarts{"OMPI_",
                                      "ORTE_",
                                      "PRTE_",
                                      "PMIX_",
                                      "PMI_",
                                      "SLURM_STEP_",
                                      "LOCKSTEP_SECONDS_BEFORE_LAUNCH=",
                                      kRunFolderAssignment};
  return std::ranges::any_of(kStarts, [&](const char* start) { return assignment.starts_with(start); });
}

}  // namespace

HookEnvironment::HookEnvironment() {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!describes_this_job(*entry)) inherited_.emplace_back(*entry);
  }
}

void HookEnvironment::set_run_folder(const Path& folder) {
  const std::lock_guard lock(mutex_);
  run_folder_ = folder;
}

std::vector<std::string> HookEnvironment::assignments() const {
  std::vector<std::string> all = inherited_;
  const std::lock_guard lock(mutex_);
  if (!run_folder_.empty()) all.push_back(kRunFolderAssignment + run_folder_.string());
  return all;
}

}  // namespace lockstep
