#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "lockstep/core/integer.h"

/// The cores and memory that Linux lets this process use. `root` is the folder that holds /proc and /sys.
namespace lockstep {

std::string host_name();
/// The processor's name and cache, as /proc/cpuinfo has them.
std::string cpu_model();

/// The affinity mask as a string of fixed length, with '1' for each usable physical core. Hardware threads of one core
/// count once, because they share its vector units.
std::string usable_cores();

/// Whether the affinity mask `mine` allows only one core, although the host has at least two for each of its ranks.
bool is_starved_of_cores(int ranks_on_host, const std::string& mine = usable_cores(),
                         const std::filesystem::path& root = "/");

/// The cgroup's CPU limit in cores, or infinity.
double cpu_quota(const std::filesystem::path& root = "/");

/// The number of cores that a rank should use, at least 1. `on_host` holds the affinity masks of all ranks on the host,
/// including `mine`. Each core is divided among the ranks that may use it, and the quota among all of them.
int share_of_cores(const std::string& mine, const std::vector<std::string>& on_host, double quota = cpu_quota());

/// The free memory of the host or the cgroup, whichever is less. File cache counts as free, and swap does not count.
int64_t free_memory_bytes(const std::filesystem::path& root = "/");

/// This process's resident size, once malloc has given back what it can.
int64_t resident_memory_bytes();
/// This process's largest resident size so far.
int64_t peak_memory_bytes();

}  // namespace lockstep
