#include "config/paths.h"

#include <glob.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "lockstep/core/error.h"

namespace lockstep {
namespace {

std::string variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  if (value == nullptr) refuse("the environment variable {} is not set; set it, or write the path out", name);
  return value;
}

std::string substitute(const std::string& text) {
  if (text.find("://") != std::string::npos) {
    refuse("{} is a URL; mount or download it, and give the local path", text);
  }
  const bool in_home = text == "~" || text.starts_with("~/");
  std::string expanded = in_home ? variable("HOME") : "";
  std::size_t done = in_home ? 1 : 0;
  for (std::size_t open = 0; (open = text.find("${", done)) != std::string::npos;) {
    const std::size_t close = text.find('}', open);
    if (close == std::string::npos) refuse("{} has a ${{ with no }}", text);
    expanded += text.substr(done, open - done) + variable(text.substr(open + 2, close - open - 2));
    done = close + 1;
  }
  expanded += text.substr(done);
  if (expanded.empty() || expanded.find('\0') != std::string::npos) refuse("a path cannot be empty or hold a NUL");
  return expanded;
}

/// Without "." and a final slash, so that equal paths compare equal. ".." stays: it may follow a link.
Path tidy(const Path& path) {
  Path tidied;
  for (const Path& part : std::filesystem::absolute(path)) {
    if (!part.empty() && part != ".") tidied /= part;
  }
  return tidied;
}

}  // namespace

Path expand_path(const std::string& text) { return tidy(substitute(text)); }

std::vector<Path> expand_pattern(const std::string& text) {
  const std::string pattern = substitute(text);
  std::error_code ignored;
  if (pattern.find_first_of("*?[") == std::string::npos || std::filesystem::exists(pattern, ignored)) {
    return {tidy(pattern)};
  }
  glob_t matches{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&matches, globfree);
  if (glob(pattern.c_str(), GLOB_NOSORT, nullptr, &matches) != 0) refuse("no file matches {}; check the path", pattern);
  std::vector<Path> paths;
  for (std::size_t match = 0; match < matches.gl_pathc; ++match) paths.push_back(tidy(matches.gl_pathv[match]));
  std::ranges::sort(paths);  // By bytes. glob() would sort by the locale, and the data's order would follow it.
  return paths;
}

}  // namespace lockstep
