#include "cli/options.h"

#include <fmt/format.h>

#include <algorithm>

#include "lockstep/core/units.h"

namespace lockstep::cli {

std::vector<Setting> parse_settings(const std::vector<std::string>& assignments) {
  std::vector<Setting> settings;
  std::ranges::transform(assignments, std::back_inserter(settings), parse_setting);
  return settings;
}

std::vector<Setting> ComputeOptions::settings() const {
  std::vector<Setting> settings = parse_settings(assignments);
  if (precision) settings.push_back({"train.precision", *precision});
  return settings;
}

std::string LaunchOptions::text() const {
  return (ranks ? fmt::format(" --ranks {}", *ranks) : "") + (hosts.empty() ? "" : " --hosts " + shell_word(hosts)) +
         (hostfile.empty() ? "" : " --hostfile " + shell_word(hostfile));
}

}  // namespace lockstep::cli
