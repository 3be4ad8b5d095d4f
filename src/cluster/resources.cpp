#include "lockstep/cluster/resources.h"

#include <fmt/format.h>
#include <malloc.h>
#include <omp.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <limits>
#include <optional>

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kKibibyte = 1024;

/// The number at the start of a file, after skipping `skip` others. Empty for a missing file, "max" and -1.
std::optional<int64_t> number_in(const fs::path& file, int skip = 0) {
  std::ifstream stream(file);
  int64_t number = -1;
  for (int index = 0; index <= skip; ++index) stream >> number;
  return stream && number >= 0 ? std::optional(number) : std::nullopt;
}

/// The number after the word `key` in a file such as /proc/meminfo.
std::optional<int64_t> field_in(const fs::path& file, const std::string& key) {
  std::ifstream stream(file);
  int64_t number = 0;
  for (std::string word; stream >> word;) {
    if (word == key && stream >> number) return number;
  }
  return {};
}

/// The folders of this process's cgroup and its ancestors, for cgroup v2 and for the v1 `controller`.
std::vector<fs::path> control_groups(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream stream(root / "proc/self/cgroup");
  for (std::string line; std::getline(stream, line);) {  // "4:cpu,cpuacct:/slurm/job_7" or "0::/user.slice"
    const std::size_t first = line.find(':');
    const std::size_t second = line.find(':', first + 1);
    const std::string controllers = line.substr(first + 1, second - first - 1);
    if (!controllers.empty() && fmt::format(",{},", controllers).find("," + controller + ",") == std::string::npos) {
      continue;
    }
    folders.push_back(root / "sys/fs/cgroup" / controllers);
    for (const fs::path& part : fs::path(line.substr(second + 1)).relative_path()) {
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

/// The first hardware thread of the core that `cpu` belongs to. Empty if `cpu` is offline or absent.
std::optional<int64_t> first_sibling(const fs::path& root, int cpu) {
  return number_in(root / fmt::format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu));
}

/// The affinity mask that the process started with. Under OMP_PROC_BIND or OMP_PLACES, OpenMP has already pinned this
/// thread to its first place, so the other places are added back.
cpu_set_t affinity_mask() {
  cpu_set_t mask{};
  sched_getaffinity(0, sizeof(mask), &mask);
  for (int place = 0; place < omp_get_num_places(); ++place) {
    std::vector<int> cpus(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, cpus.data());
    for (const int cpu : cpus) CPU_SET(cpu, &mask);
  }
  return mask;
}

}  // namespace

std::string host_name() {
  std::string name(HOST_NAME_MAX + 1, '\0');
  gethostname(name.data(), HOST_NAME_MAX);
  return name.substr(0, name.find('\0'));
}

bool is_starved_of_cores(int ranks_on_host, const std::string& mine, const fs::path& root) {
  if (std::ranges::count(mine, '1') != 1) return false;
  int cores = 0;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) cores += first_sibling(root, cpu) == cpu ? 1 : 0;
  return cores >= 2 * ranks_on_host;
}

double cpu_quota(const fs::path& root) {
  double cores = std::numeric_limits<double>::infinity();
  const auto limit = [&](std::optional<int64_t> quota, std::optional<int64_t> period) {
    if (quota && period) cores = std::min(cores, static_cast<double>(*quota) / static_cast<double>(*period));
  };
  for (const fs::path& group : control_groups(root, "cpu")) {
    limit(number_in(group / "cpu.max"), number_in(group / "cpu.max", 1));
    limit(number_in(group / "cpu.cfs_quota_us"), number_in(group / "cpu.cfs_period_us"));
  }
  return cores;
}

std::string cpu_model() {
  std::ifstream lines("/proc/cpuinfo");
  std::string model;
  for (std::string line; std::getline(lines, line) && !line.empty();) {
    if (line.starts_with("model") || line.starts_with("cache size") || line.starts_with("CPU part")) model += line;
  }
  return model;
}

std::string usable_cores() {
  const cpu_set_t mask = affinity_mask();
  std::string cores(CPU_SETSIZE, '0');
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask) == 0) continue;
    cores[std::min<int64_t>(first_sibling("/", cpu).value_or(cpu), cpu)] = '1';
  }
  return cores;
}

int share_of_cores(const std::string& mine, const std::vector<std::string>& on_host, double quota) {
  double share = 0;
  for (std::size_t core = 0; core < mine.size(); ++core) {
    if (mine[core] != '1') continue;
    share +=
        1 / static_cast<double>(std::ranges::count_if(on_host, [&](const auto& mask) { return mask[core] == '1'; }));
  }
  share = std::min(share, quota / static_cast<double>(on_host.size()));
  return std::max(1, static_cast<int>(std::floor(share + 1e-6)));  // The epsilon makes three thirds a whole core.
}

int64_t free_memory_bytes(const fs::path& root) {
  const auto available = field_in(root / "proc/meminfo", "MemAvailable:");
  int64_t free = available ? *available * kKibibyte : std::numeric_limits<int64_t>::max();
  for (const fs::path& group : control_groups(root, "memory")) {
    const auto limit = [&](const char* limit_file, const char* usage_file, const std::string& prefix) {
      const auto most = number_in(group / limit_file);
      if (!most) return;
      const int64_t cache = field_in(group / "memory.stat", prefix + "inactive_file").value_or(0) +
                            field_in(group / "memory.stat", prefix + "active_file").value_or(0);
      const int64_t used = std::clamp<int64_t>(number_in(group / usage_file).value_or(0) - cache, 0, *most);
      free = std::min(free, *most - used);
    };
    limit("memory.max", "memory.current", "");
    limit("memory.limit_in_bytes", "memory.usage_in_bytes", "total_");
  }
  return free;
}

int64_t resident_memory_bytes() {
  malloc_trim(0);
  return field_in("/proc/self/status", "VmRSS:").value_or(0) * kKibibyte;
}

// getrusage() would not do: its maximum survives exec, and so may be the launcher's.
int64_t peak_memory_bytes() { return field_in("/proc/self/status", "VmHWM:").value_or(0) * kKibibyte; }

}  // namespace lockstep
