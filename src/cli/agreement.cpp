#include "cli/agreement.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "cli/setup.h"
#include "lockstep/cluster/resources.h"
#include "lockstep/core/log.h"
#include "lockstep/formats/checksum.h"

namespace lockstep::cli {
namespace {

/// All that must be alike. Only rank 0 reads the config file, and --device and --threads are each host's own affair.
std::map<std::string, std::string> terms_of(const Arguments& arguments) {
  std::map<std::string, std::string> terms{
      {"the build", fmt::format("{} ({:08x})", LOCKSTEP_VERSION, digest_of(File::open("/proc/self/exe")).crc32)},
      {"the command", arguments.name},
      {"CONFIG", arguments.config},
      {"MODEL", arguments.model},
      {"--stop-after", arguments.stop_after ? std::to_string(*arguments.stop_after) : ""},
      {"--steps", std::to_string(arguments.steps)},
      {"--cases", fmt::format("{}", arguments.cases)},
      {"--list", fmt::to_string(arguments.list)},
      {"--resume", fmt::to_string(arguments.resume)},
      {"--from", arguments.from.value_or("")},
      {"--fresh", fmt::to_string(arguments.fresh)},
      {"--watch", fmt::to_string(arguments.watch)},
      {"--data-only", fmt::to_string(arguments.data_only)},
      {"--debug", fmt::to_string(arguments.debug)},
      {"--dump", fmt::format("{} {}", arguments.dump, arguments.dump_step.value_or(0))},
      {"--profile", fmt::to_string(arguments.profile)}};
  for (const Setting& setting : settings_of(arguments)) terms[setting.key] = setting.value;
  return terms;
}

void warn_of_binding(const Cluster& cluster) {
  const std::vector<std::string> starved =
      cluster.gather(is_starved_of_cores(cluster.ranks_on_this_host()) ? "yes" : "");
  if (const auto first = std::ranges::find(starved, "yes"); first != starved.end()) {
    log::warn(
        "{} is bound to one core while others idle; start mpirun with --bind-to none, or srun with --cpus-per-task",
        cluster.describe(static_cast<int>(first - starved.begin())));
  }
}

}  // namespace

void check_agreement(const Arguments& arguments, const Cluster& cluster) {
  if (cluster.size() > 1) {
    std::map<std::string, std::string> terms;
    cluster.together([&] { terms = terms_of(arguments); });
    cluster.require_alike(terms, "start every rank with the same program and the same arguments");
  }
  if (Cluster::launched()) warn_of_binding(cluster);  // mpirun binds a single rank too.
}

}  // namespace lockstep::cli
