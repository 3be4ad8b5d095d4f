#include "lockstep/keys/paths.h"

#include <glob.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <regex>
#include <utility>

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

/// Makes a path absolute and drops "." and a final slash, so that equal paths compare equal. ".." is kept, because it
/// may follow a symlink.
Path tidy(const Path& path) {
  Path tidied;
  for (const Path& part : std::filesystem::absolute(path)) {
    if (!part.empty() && part != ".") tidied /= part;
  }
  return tidied;
}

/// Expands a WebDataset range such as shard-{000..146}.tar. Empty if the name has no range.
std::vector<Path> expand_range(const std::string& pattern) {
  const std::string range = pattern.substr(std::min(pattern.rfind('{'), pattern.size()));
  std::smatch ends;
  if (!std::regex_search(range, ends, std::regex(R"(^\{(\d{1,9})\.\.(\d{1,9})\})"))) return {};
  std::vector<Path> paths;
  for (int number = std::stoi(ends[1]); number <= std::stoi(ends[2]); ++number) {
    paths.push_back(tidy(fmt::format("{}{:0{}}{}", pattern.substr(0, pattern.size() - range.size()), number,
                                     ends.length(1), ends.suffix().str())));
    if (std::error_code ignored; std::filesystem::exists(paths.back(), ignored)) continue;
    refuse("there is no file {}; check the range in {}", paths.back().string(), pattern);
  }
  return paths;
}

std::vector<Path> match(const std::string& pattern) {
  if (std::error_code ignored; std::filesystem::exists(pattern, ignored)) return {tidy(pattern)};
  if (std::vector<Path> numbered = expand_range(pattern); !numbered.empty()) return numbered;
  if (pattern.find_first_of("*?[") == std::string::npos) return {tidy(pattern)};
  glob_t matches{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&matches, globfree);
  if (glob(pattern.c_str(), GLOB_NOSORT, nullptr, &matches) != 0) refuse("no file matches {}; check the path", pattern);
  std::vector<Path> paths;
  paths.reserve(matches.gl_pathc);
  for (std::size_t index = 0; index < matches.gl_pathc; ++index) paths.push_back(tidy(matches.gl_pathv[index]));
  std::ranges::sort(paths);  // Sort by bytes: glob() sorts by locale, which would change the data's order.
  return paths;
}

}  // namespace

Path expand_path(const std::string& text) { return tidy(substitute(text)); }

Path absolute_pattern(const std::string& text) {
  const std::string pattern = substitute(text);
  if (pattern.starts_with('/') || !expand_range(pattern).empty()) return tidy(pattern);
  return tidy(Path(std::regex_replace(std::filesystem::current_path().string(), std::regex(R"([*?[\\])"), R"(\$&)")) /
              pattern);
}

std::vector<Path> expand_pattern(const std::string& text) { return match(substitute(text)); }

std::vector<Path> files_matching(const Path& pattern) { return match(pattern); }

}  // namespace lockstep
