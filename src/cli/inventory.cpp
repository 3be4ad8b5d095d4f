#include "cli/inventory.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "lockstep/backend/cuda/loader.h"
#include "lockstep/cluster/cluster.h"
#include "lockstep/cluster/mpi_versions.h"
#include "lockstep/cluster/resources.h"
#include "lockstep/core/units.h"
#include "lockstep/report/table.h"

namespace lockstep::cli {
namespace {

/// Formats a core mask as a list such as "0-3,8".
std::string list_cores(const std::string& mask) {
  std::vector<std::string> runs;
  for (std::size_t first = mask.find('1'); first != std::string::npos;) {
    const std::size_t end = std::min(mask.find('0', first), mask.size());
    runs.push_back(end - first > 1 ? fmt::format("{}-{}", first, end - 1) : std::to_string(first));
    first = mask.find('1', end);
  }
  return fmt::format("{}", fmt::join(runs, ","));
}

/// Collective. A line for each rank of this host.
std::vector<std::string> describe_binding(const ComputeOptions& compute, const Cluster& cluster) {
  const std::string cores = usable_cores();
  const int threads = compute.threads.value_or(share_of_cores(cores, cluster.gather_on_host(cores)));
  const bool starved = is_starved_of_cores(cluster.ranks_on_this_host());
  return cluster.gather_on_host(
      fmt::format("rank {}: cores {}, {}{}", cluster.rank(), list_cores(cores), count_of(threads, "thread"),
                  starved ? "; it is bound to one core while others idle, so start mpirun with --bind-to none" : ""));
}

std::vector<cuda::Library> all_libraries() {
  std::vector<cuda::Library> libraries = cuda::survey().libraries;
  const MpiVersions mpi = mpi_versions();
  libraries.push_back({"MPI", mpi.built, mpi.loaded, mpi.path});
  return libraries;
}

/// Collective. Lists the mismatches in this host's setup, such as a library that differs from the build's.
std::vector<std::string> find_mismatches(const Cluster& cluster) {
  std::vector<std::string> mismatches = cuda::survey().mismatches;
  if (const MpiVersions mpi = mpi_versions(); mpi.built.starts_with("Open MPI") && mpi.built != mpi.loaded) {
    mismatches.push_back(
        fmt::format("{} is loaded, and the build saw {}; if ranks fail to start, build again", mpi.loaded, mpi.built));
  }
  std::vector<std::string> versions;
  for (const cuda::Library& library : all_libraries()) versions.push_back(library.name + " " + library.loaded);
  const std::string mine = fmt::format("{}", fmt::join(versions, ", "));
  if (const std::string roots = cluster.broadcast(mine); mine != roots) {
    mismatches.push_back(
        fmt::format("the first host has other libraries ({}); load the same ones on every host", roots));
  }
  return mismatches;
}

}  // namespace

std::string describe_hosts(const ComputeOptions& compute, const Cluster& cluster) {
  const cuda::Survey& survey = cuda::survey();
  Table libraries{{"", "Library", "Built", "Loaded", "Path"}};
  for (const auto& [name, built, loaded, path] : all_libraries()) libraries.push_back({"", name, built, loaded, path});

  std::vector<std::string> lines = describe_binding(compute, cluster);
  lines.push_back(format_bytes(free_memory_bytes()) + " of the host's memory is free");
  for (std::size_t index = 0; index < survey.cards.size(); ++index) {
    const cuda::Card& card = survey.cards[index];
    lines.push_back(fmt::format("card {}: {}, sm_{}, {}", index, card.name, card.compute_capability,
                                format_bytes(card.memory_bytes)));
  }
  if (!survey.obstacle.empty()) lines.push_back("CUDA cannot be used: " + survey.obstacle);
  for (const std::string& mismatch : find_mismatches(cluster)) lines.push_back("mismatch: " + mismatch);

  const std::string report =
      fmt::format("Host {}\n{}  {}\n\n", cluster.host(), format_table(libraries, 5), fmt::join(lines, "\n  "));
  return fmt::format("{}Lockstep {}, {} on {}",
                     fmt::join(cluster.gather(cluster.rank_on_this_host() == 0 ? report : ""), ""), LOCKSTEP_VERSION,
                     count_of(cluster.size(), "rank"), count_of(cluster.host_count(), "host"));
}

}  // namespace lockstep::cli
