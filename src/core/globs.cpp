#include "lockstep/core/globs.h"

#include <fnmatch.h>

#include <algorithm>

namespace lockstep {

bool glob_matches(const std::string& glob, const std::string& name) {
  const std::string pattern = glob.substr(glob.starts_with('!') ? 1 : 0);
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0 || fnmatch((pattern + ".*").c_str(), name.c_str(), 0) == 0;
}

bool is_chosen(const std::vector<std::string>& globs, const std::string& name) {
  const auto last =
      std::find_if(globs.rbegin(), globs.rend(), [&](const std::string& glob) { return glob_matches(glob, name); });
  return last != globs.rend() && !last->starts_with('!');
}

}  // namespace lockstep
