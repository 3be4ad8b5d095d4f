#include "cli/agreement.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "lockstep/cluster/resources.h"
#include "lockstep/core/log.h"
#include "lockstep/formats/checksum.h"
#include "lockstep/formats/file.h"

namespace lockstep::cli {
namespace {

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

void check_agreement(std::map<std::string, std::string> terms, const Cluster& cluster) {
  if (cluster.size() > 1) {
    cluster.together([&] {
      terms["the build"] = fmt::format("{} ({:08x})", LOCKSTEP_VERSION, digest_of(File::open("/proc/self/exe")).crc32);
    });
    cluster.require_alike(terms, "start every rank with the same program and the same arguments");
  }
  if (Cluster::launched()) warn_of_binding(cluster);  // mpirun binds a single rank too.
}

}  // namespace lockstep::cli
