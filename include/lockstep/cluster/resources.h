#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "lockstep/core/integer.h"

/// What Linux lets this process use. `root` is where /proc and /sys are.
namespace lockstep {

std::string host_name();

/// The affinity mask as a text of fixed length, '1' for each core that it reaches. Hardware threads of one core count
/// once: they share its vector units.
std::string usable_cores();

/// Whether the mask `mine` reaches only one core, on a host that has several for each of its ranks.
bool is_starved_of_cores(int ranks_on_host, const std::string& mine = usable_cores(),
                         const std::filesystem::path& root = "/");

/// The control group's limit in cores, or infinity.
double cpu_quota(const std::filesystem::path& root = "/");

/// A rank's fair share, at least 1. Each of its cores is divided among the ranks on the host whose masks hold it,
/// `mine` among them, and so is the quota.
int share_of_cores(const std::string& mine, const std::vector<std::string>& on_host, double quota = cpu_quota());

/// What the host and the control group have left, counting file cache as free and swap not at all.
int64_t free_memory_bytes(const std::filesystem::path& root = "/");

/// This process's resident size, once malloc has given back what it can.
int64_t resident_memory_bytes();
/// This process's largest resident size so far.
int64_t peak_memory_bytes();

}  // namespace lockstep
