#include "lockstep/cluster/resources.h"

#include <sched.h>

#include <algorithm>

#include "support/files.h"

namespace lockstep::test {
namespace {

constexpr double kNoQuota = 1e9;

TEST(Resources, SharesCoresAmongTheRanksThatMayUseThem) {
  EXPECT_EQ(share_of_cores("111111", {"111111"}, kNoQuota), 6);
  EXPECT_EQ(share_of_cores("111111", {"111111", "111111", "111111"}, kNoQuota), 2);
  EXPECT_EQ(share_of_cores("111100", {"111100", "000011"}, kNoQuota), 4);
  EXPECT_EQ(share_of_cores("111100", {"111100", "001111"}, kNoQuota), 3);
  EXPECT_EQ(share_of_cores("11", {"11", "11", "11", "11"}, kNoQuota), 1);
  EXPECT_EQ(share_of_cores("11111111", {"11111111", "11111111"}, 5), 2);
}

TEST(Resources, ARankIsStarvedOnOneCoreIfThereAreTwoForEach) {
  for (const int threads_per_core : {1, 2}) {
    const ScratchFolder root;
    for (int cpu = 0; cpu < 4 * threads_per_core; ++cpu) {
      root.write("sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology/thread_siblings_list",
                 std::to_string(cpu % 4) + (threads_per_core == 2 ? "," + std::to_string(cpu % 4 + 4) : ""));
    }
    EXPECT_TRUE(is_starved_of_cores(1, "0100", root.path()));
    EXPECT_TRUE(is_starved_of_cores(2, "0100", root.path()));
    EXPECT_FALSE(is_starved_of_cores(3, "0100", root.path()));
    EXPECT_FALSE(is_starved_of_cores(1, "1100", root.path()));
  }
}

TEST(Resources, FollowsTheAffinityMask) {
  cpu_set_t before;
  ASSERT_EQ(sched_getaffinity(0, sizeof(before), &before), 0);
  cpu_set_t one{};
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
  EXPECT_EQ(std::ranges::count(usable_cores(), '1'), 1);
  sched_setaffinity(0, sizeof(before), &before);
}

TEST(Resources, ReadsControlGroupsOfVersion2) {
  const ScratchFolder root;
  root.write("proc/meminfo", "MemTotal: 9000 kB\nMemFree: 10 kB\nMemAvailable: 8000 kB\n");
  root.write("proc/self/cgroup", "0::/job/step\n");
  root.write("sys/fs/cgroup/job/step/memory.max", "max\n");
  root.write("sys/fs/cgroup/job/step/cpu.max", "max 100000\n");
  EXPECT_EQ(free_memory_bytes(root.path()), 8000 * 1024);
  EXPECT_GT(cpu_quota(root.path()), kNoQuota);

  root.write("sys/fs/cgroup/job/memory.max", "5000\n");
  root.write("sys/fs/cgroup/job/memory.current", "3000\n");
  root.write("sys/fs/cgroup/job/memory.stat", "anon 2000\ninactive_file 700\nactive_file 300\n");
  root.write("sys/fs/cgroup/job/cpu.max", "250000 100000\n");
  EXPECT_EQ(free_memory_bytes(root.path()), 3000);
  EXPECT_EQ(cpu_quota(root.path()), 2.5);
}

TEST(Resources, ReadsControlGroupsOfVersion1) {
  const ScratchFolder root;
  root.write("proc/meminfo", "MemAvailable: 8000 kB\n");
  root.write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/job\n3:memory:/job\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  root.write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "5000\n");
  root.write("sys/fs/cgroup/memory/job/memory.usage_in_bytes", "1500\n");
  root.write("sys/fs/cgroup/memory/job/memory.stat", "inactive_file 1\ntotal_inactive_file 500\n");
  for (const auto& [folder, quota] : {std::pair<std::string, std::string>{"", "-1"}, {"job/", "300000"}}) {
    root.write("sys/fs/cgroup/cpu,cpuacct/" + folder + "cpu.cfs_quota_us", quota);
    root.write("sys/fs/cgroup/cpu,cpuacct/" + folder + "cpu.cfs_period_us", "100000");
  }
  EXPECT_EQ(free_memory_bytes(root.path()), 4000);
  EXPECT_EQ(cpu_quota(root.path()), 3);
}

}  // namespace
}  // namespace lockstep::test
