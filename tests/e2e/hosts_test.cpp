#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <map>
#include <regex>
#include <thread>

#include "e2e/program.h"

namespace lockstep::test {
namespace {

namespace fs = std::filesystem;
using ::testing::ContainsRegex, ::testing::IsEmpty;

/// The hosts "alpha" and "beta", joined by one link. Each has a folder "local" of its own, and shares the others.
/// A sleeping process holds each one's namespaces, so they have no name that could clash or stay behind.
class Hosts : public Program {
 protected:
  void SetUp() override {
    if (geteuid() != 0) GTEST_SKIP() << "making network namespaces needs root";
    const Outcome probe = run(
        {"unshare", "--net", "--uts", "--mount", "sh", "-c", "mount -t tmpfs probe /dev/shm && ip link add type veth"});
    if (probe.status != 0) GTEST_SKIP() << "linked namespaces cannot be made here: " << probe.err;

    scratch.write("hosts", "127.0.0.1 localhost\n192.0.2.1 alpha\n192.0.2.2 beta\n");
    fs::create_directory(scratch / "local");
    for (const std::string host : {"alpha", "beta"}) {
      const Words holder{"unshare", "--net", "--uts", "--mount", "sh", "-ec", R"(
        hostname $0
        mount --bind hosts /etc/hosts
        mount -t tmpfs $0 local
        mount -t tmpfs $0 /dev/shm
        ip link set lo up
        echo $$ >$0.id
        echo booted >&2
        exec sleep 300)", host};
      holders_.try_emplace(host, holder, scratch.path()).first->second.await("booted");
    }
    administer("alpha", "ip link add wire type veth peer name wire netns " + id_of("beta"));
    administer("alpha", "ip address add 192.0.2.1/24 dev wire; ip link set wire up");
    administer("beta", "ip address add 192.0.2.2/24 dev wire; ip link set wire up");
  }

  void TearDown() override {
    for (const int id : processes()) kill(id, SIGKILL);
  }

  static Words job(const std::string& folder) {
    return Words{program(), "train", config("smoke_resnet"), "--output", folder, "--threads", "1", "--device", "cpu"} +
           set({"data.image_size=6", "train.batch_size=8", "train.steps=6", "train.log_every=1", "train.eval_every=0",
                "train.reproducible=true", "train.micro_batch_size=4"});
  }

  Words on(const std::string& host) const {
    return Words{"nsenter", "--target", id_of(host), "--net", "--uts", "--mount"} +
           Words{"env",
                 "--chdir",
                 scratch.path(),
                 "TMPDIR=/dev/shm",
                 "HOSTS_FOLDER=" + scratch.path().string(),
                 "OMPI_MCA_plm_rsh_agent=" + agent_,
                 "PRTE_MCA_plm_ssh_agent=" + agent_};
  }

  /// Starts on `first`, which then has rank 0.
  Words on_both(const std::string& first, const Words& command) const {
    return on(first) + command + Words{"--ranks", "2", "--hosts", first == "alpha" ? "alpha,beta" : "beta,alpha"};
  }

  void administer(const std::string& host, const std::string& script) const {
    const Outcome outcome = run(on(host) + Words{"sh", "-ec", script});
    ASSERT_EQ(outcome.status, 0) << outcome.err;
  }

  Path seen_from(const std::string& host, const std::string& name) const {
    return "/proc/" + id_of(host) + "/root" + (scratch / name).string();
  }

  void expect_the_bytes_of_one_process(const std::string& folder) const {
    run(job("alone")).result();
    for (const char* file : {"model.safetensors", "optimizer.safetensors"}) {
      EXPECT_TRUE(read_file(seen_from("alpha", folder) / "checkpoints/step-00000006" / file) ==
                  read_file(newest_checkpoint("alone") / file))
          << file;
    }
  }

  /// Whatever runs on either host, but for its holder. A zombie is in no namespace.
  std::vector<int> processes() const {
    std::vector<int> ids;
    for (const auto& [host, holder] : holders_) {
      const Path own = "/proc/" + id_of(host);
      std::error_code gone;
      const Path network = fs::read_symlink(own / "ns/net", gone);
      if (gone || network == fs::read_symlink("/proc/self/ns/net")) continue;  // It has failed to boot.
      for (const Path& process : fs::directory_iterator("/proc")) {
        if (process != own && fs::read_symlink(process / "ns/net", gone) == network) {
          ids.push_back(std::stoi(process.filename()));
        }
      }
    }
    return ids;
  }

 private:
  std::string id_of(const std::string& host) const { return std::to_string(holders_.at(host).id()); }

  const std::string agent_ = source_path("tests/e2e/on_host.sh");
  std::map<std::string, Process> holders_;
};

TEST_F(Hosts, ASharedFolderResumesWithEitherHostFirst) {
  const Outcome first = run(on_both("alpha", job("run") + Words{"--stop-after", "3"}));
  EXPECT_EQ(first.result()["step"], 3);
  EXPECT_THAT(first.err, AllOf(HasSubstr("2 ranks on 2 hosts"), Not(HasSubstr("cannot be seen"))));

  const Outcome second = run(on_both("beta", job("run")));
  EXPECT_EQ(second.result()["status"], "completed");
  EXPECT_THAT(second.err, AllOf(HasSubstr("resuming from step 3"), Not(HasSubstr("cannot be seen"))));
  expect_the_bytes_of_one_process("run");
}

TEST_F(Hosts, ALocalFolderIsWarnedOfAndResumesOnlyWithItsHostFirst) {
  const Outcome first = run(on_both("alpha", job("local/run") + Words{"--stop-after", "3"}));
  EXPECT_EQ(first.result()["step"], 3);
  EXPECT_THAT(first.err, ContainsRegex("warning: .*local/run cannot be seen from beta. .* on alpha alone"));

  EXPECT_THAT(run(on_both("beta", job("local/run"))).error(),
              AllOf(HasSubstr("alpha"), HasSubstr("step-00000003"), HasSubstr("the first host has no checkpoint")));

  const Outcome resumed = run(on_both("alpha", job("local/run")));
  EXPECT_EQ(resumed.result()["status"], "completed");
  EXPECT_THAT(resumed.err, HasSubstr("resuming from step 3"));
  expect_the_bytes_of_one_process("local/run");
  EXPECT_THAT(names_in(seen_from("beta", "local")), IsEmpty());
}

TEST_F(Hosts, EachWritesItsSharesToASharedFolderAndSendsThemToALocalOne) {
  for (const std::string folder : {"run", "local/run"}) {
    const Words sharded = job(folder) + set({"train.shard_weights=true"});
    EXPECT_THAT(run(on_both("alpha", sharded + Words{"--stop-after", "3"})).err, HasSubstr("sharded over 2 ranks"));
    EXPECT_EQ(run(on_both("alpha", sharded + set({"checkpoint.async=true"}))).result()["status"], "completed");
    expect_the_bytes_of_one_process(folder);
  }
  EXPECT_THAT(names_in(seen_from("beta", "local")), IsEmpty());
}

TEST_F(Hosts, ASecondJobFromTheOtherHostIsRefusedEvenWhereFlockDoesNotReach) {
  const Words endless = job("run") + set({"train.steps=1e9"});
  const auto names_the_first = ContainsRegex("in use by another job .process [0-9]+ on alpha");
  Process first = start(on("alpha") + endless);
  first.await(" loss ");
  EXPECT_THAT(run(on("beta") + endless).error(), names_the_first);

  const Words flock_always_succeeds{"strace", "-o", "/dev/null", "-e", "inject=flock:retval=0"};
  if (run(flock_always_succeeds + Words{"true"}).status != 0) GTEST_SKIP() << "the rest needs strace and ptrace";
  const Outcome second = run(on("beta") + flock_always_succeeds + endless);
  EXPECT_THAT(second.err, HasSubstr("checking whether it still runs"));
  EXPECT_THAT(second.error(), names_the_first);

  kill(first.id(), SIGUSR1);
  EXPECT_EQ(first.finish().status, 75);
}

TEST_F(Hosts, TheOtherHostGetsTheVariablesThatOurMessagesName) {
  const char* libraries = std::getenv("LD_LIBRARY_PATH");
  const Words forwarded{"NCCL_SOCKET_IFNAME=wire",
                        "NCCL_DEBUG=WARN",
                        "CUDNN_LOGLEVEL_DBG=2",
                        "CUBLASLT_LOG_LEVEL=1",
                        "LOCKSTEP_CUDA_MODULE=/a folder/module.so",
                        "XDG_CACHE_HOME=/cache",
                        "LD_LIBRARY_PATH=/cudnn:" + std::string(libraries != nullptr ? libraries : "/nccl")};
  const Words kept{"NCCL_HOSTID=alpha", "CUDA_VISIBLE_DEVICES=3", "HF_TOKEN=secret"};
  Process process = start(on_both("alpha", Words{"env"} + forwarded + kept + job("run") + set({"train.steps=1e9"})));
  process.await(" loss ");

  Words on_beta;
  for (const int id : processes()) {
    Words variables;
    std::ifstream environment("/proc/" + std::to_string(id) + "/environ");
    for (std::string variable; std::getline(environment, variable, '\0');) variables.push_back(variable);
    if (std::ranges::count(variables, "OMPI_COMM_WORLD_RANK=1") > 0) on_beta = variables;
  }
  EXPECT_THAT(on_beta, testing::IsSupersetOf(forwarded));
  EXPECT_THAT(on_beta, testing::Each(Not(testing::AnyOfArray(kept))));
  kill(process.id(), SIGUSR1);
  EXPECT_EQ(process.finish().status, 75);
}

TEST_F(Hosts, OneThatNeverAnswersEndsTheLaunch) {
  // As an ssh that waits at a prompt.
  const Path agent = scratch.write("agent", "#!/bin/sh\ntouch asked\nexec sleep 100\n");
  fs::permissions(agent, fs::perms::owner_all);
  const Words environment{"env", "LOCKSTEP_START_TIMEOUT_SECONDS=2", "OMPI_MCA_plm_rsh_agent=" + agent.string(),
                          "PRTE_MCA_plm_ssh_agent=" + agent.string()};
  EXPECT_THAT(run(on_both("alpha", environment + job("run"))).error(1),
              AllOf(HasSubstr("has not reached all of alpha,beta in 2 s"), HasSubstr("ssh")));
  EXPECT_TRUE(fs::exists(scratch / "asked"));
  EXPECT_THAT(processes(), IsEmpty());
}

TEST_F(Hosts, ACutLinkEndsTheJobOnBothInTime) {
  constexpr int kTimeout = 3;
  constexpr int kLimit = kTimeout + 10;
  Process process = start(
      on_both("alpha", job("run") + set({"train.steps=1e9", "train.timeout_seconds=" + std::to_string(kTimeout)})));
  process.await(" loss ");
  ASSERT_GE(processes().size(), 4);  // The ranks, and what has started each.

  const Stopwatch since_cut;
  administer("beta", "ip link set wire down");
  while (!processes().empty() && since_cut.seconds() < kLimit) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  Words left;
  for (const int id : processes()) left.push_back(fs::read_symlink("/proc/" + std::to_string(id) + "/exe"));
  ASSERT_THAT(left, IsEmpty());
  Outcome outcome = process.finish();
  // The mpirun of Open MPI 5 reports its lost daemon on standard output, between two rules.
  outcome.out = std::regex_replace(outcome.out, std::regex("-{60}\n[^]*-{60}\n"), "");
  EXPECT_THAT(outcome.error(1), AllOf(HasSubstr("rank 1 (beta) has been silent"), Not(HasSubstr("alpha"))));
}

}  // namespace
}  // namespace lockstep::test
