#include <csignal>

#include "e2e/program.h"

namespace lockstep::test {
namespace {

namespace fs = std::filesystem;

class Stopping : public Program {
 protected:
  /// It has stopped in good order, and its newest checkpoint is of its last step.
  int64_t expect_stopped(const Outcome& outcome, int status) const {
    EXPECT_EQ(outcome.status, status) << outcome.err;
    const Json summary = Json::parse(outcome.out);
    EXPECT_EQ(summary["status"], "stopped");
    EXPECT_EQ(Json::parse(read_file(newest_checkpoint("run") / "manifest.json"))["step"], summary["step"]);
    return summary["step"];
  }

  /// The lock names it: "process 123 on host".
  int id_of_rank_0() const { return std::stoi(read_file(scratch / "run/.lock").substr(std::size("process"))); }

  const Words endless = Words{"train", config("smoke_resnet"), "--output", "run", "--threads", "1"} +
                        set({"train.steps=1e9", "train.log_every=1", "train.eval_every=0"});
};

TEST_F(Stopping, ASignalToOneProcessOrToItsRanksLauncherSavesAndExits75) {
  int64_t step = 0;
  for (const Words& ranks : {Words{}, Words{"--ranks", "2"}}) {
    for (const int signal : {SIGUSR1, SIGTERM, SIGINT}) {
      Process job = start(Words{program()} + endless + ranks);
      job.await("step " + std::to_string(step + 1) + "/");
      kill(job.id(), signal);
      step = expect_stopped(job.finish(), 75);
    }
  }
  EXPECT_EQ(metrics("run").size(), step);
}

TEST_F(Stopping, ASignalToMpirunOrToAnyRankStopsAll) {
  for (const auto& [rank, signal] : {std::pair{-1, SIGUSR1}, {0, SIGTERM}, {2, SIGUSR1}}) {
    Process job = start(on_ranks(3) + endless);
    job.await(" loss ");
    kill(rank < 0 ? job.id() : rank_id(rank), signal);
    expect_stopped(job.finish(), 75);
  }
}

TEST_F(Stopping, AStopFileExits0AndIsRemoved) {
  Process job = start(on_ranks(2) + endless);
  job.await(" loss ");
  scratch.write("run/STOP", "");
  expect_stopped(job.finish(), 0);
  EXPECT_THAT(names_in(scratch / "run"), ElementsAre("checkpoints", "config.json", "memory.json", "metrics.jsonl",
                                                     "origin.json", "report.html", "summary.json", "tensorboard"));
}

TEST_F(Stopping, TheTimeLimitEndsALaunchThatHasMadeProgress) {
  EXPECT_GT(expect_stopped(lockstep(endless + set({"train.time_limit_minutes=0.07"}), 2), 75), 0);
}

TEST_F(Stopping, TheTimeLimitDoesNotTakeASlowStartForASlowStep) {
  if (!can_trace()) GTEST_SKIP() << "strace is missing, or ptrace is not allowed";
  // The first rename is that of config.json. Two steps of that length would not fit into the 12 s.
  const Words slow_start{
      "strace", "-o", "trace", "-e", "trace=/rename", "-e", "inject=/rename:delay_enter=3400ms:when=1"};
  const Words job = endless + set({"train.steps=3", "train.time_limit_minutes=0.2"});
  EXPECT_EQ(run(slow_start + Words{program()} + job).result()["status"], "completed");
  EXPECT_THAT(read_file(scratch / "trace"), HasSubstr("config.json\") = 0 (DELAYED)"));
}

TEST_F(Stopping, TheTimeLimitGoesOnCountingThroughARestart) {
  // The first launch uses up all of the 3.6 s but those that are kept spare.
  const Path mpirun = scratch.write("bin/mpirun", R"(#!/bin/sh
    mkdir failed 2>/dev/null && sleep 1.6 && exit 1
    PATH=${PATH#*:} exec mpirun "$@")");
  fs::permissions(mpirun, fs::perms::owner_all);
  const Words job = endless + set({"train.time_limit_minutes=0.06"}) + Words{"--ranks", "1", "--restarts", "1"};
  EXPECT_EQ(expect_stopped(run(Words{"sh", "-c", R"(PATH=$PWD/bin:$PATH exec "$@")", "sh", program()} + job), 75), 1);
}

TEST_F(Stopping, AnInterruptedEvaluationIsMadeUpFor) {
  const Words job = endless + set({"train.steps=2", "data.eval_samples=1e9"});
  Process first = start(on_ranks(2) + job);
  first.await("step 2/2");
  kill(rank_id(1), SIGUSR1);
  EXPECT_EQ(expect_stopped(first.finish(), 75), 2);

  const Json summary = lockstep(job + set({"data.eval_samples=7"}) + Words{"--resume"}).result();
  EXPECT_EQ(summary["status"], "completed");
  EXPECT_EQ(summary["eval"]["step"], 2);
}

TEST_F(Stopping, RestartsGoOnFromTheLastCheckpoint) {
  const Words job = endless + set({"train.steps=150", "checkpoint.every_steps=10"}) + Words{"--ranks", "2", "--fresh"};
  Process process = start(Words{program()} + job + Words{"--restarts", "3"});
  process.await("step 11/");
  kill(id_of_rank_0(), SIGKILL);
  const Outcome outcome = process.finish();
  EXPECT_EQ(outcome.result()["status"], "completed");
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("restart 1 of 3"), HasSubstr("resuming from step")));
  EXPECT_FALSE(fs::exists(scratch / "run/previous-1"));
}

TEST_F(Stopping, ARestartFindsNoRankOfAKilledMpirunInItsWay) {
  lockstep(endless + Words{"--stop-after", "1"}).result();
  // The shell leaves lockstep a child that is none of its business. A killed mpirun cannot delete its files.
  const std::string script = R"(sleep 100 & echo $! >bystander
    TMPDIR=$PWD OMPI_MCA_btl_vader_backing_directory=$PWD OMPI_MCA_btl_sm_backing_directory=$PWD exec "$@")";
  // A rank that logged would die at once, for want of a reader.
  Process job = start(Words{"sh", "-c", script, "sh", program()} + endless + set({"train.log_every=1e9"}) +
                      Words{"--ranks", "2", "--restarts", "1"});
  job.await("resuming from step 1");
  const int rank = id_of_rank_0();
  const int launcher = std::stoi(run({"cut", "-d", " ", "-f4", "/proc/" + std::to_string(rank) + "/stat"}).out);
  kill(launcher, SIGKILL);
  job.await("restart 1 of 1");
  EXPECT_FALSE(is_running(rank));
  scratch.write("run/STOP", "");
  expect_stopped(job.finish(), 0);

  const int bystander = std::stoi(read_file(scratch / "bystander"));
  ASSERT_TRUE(is_running(bystander));
  kill(bystander, SIGKILL);
}

TEST_F(Stopping, RestartsGiveUpOnAJobThatGetsNoFurtherAndOnARefusal) {
  const Words restarting = endless + Words{"--ranks", "1", "--restarts", "9"};
  const Outcome diverged = lockstep(restarting + set({"optimizer.learning_rate=1e9"}));
  EXPECT_EQ(diverged.status, 1);
  EXPECT_THAT(diverged.err, AllOf(HasSubstr("restart 1 of 9"), HasSubstr("giving up"), Not(HasSubstr("restart 2"))));
  EXPECT_THAT(lockstep(restarting + set({"model.classes=2"})).error(), HasSubstr("model.classes"));
}

}  // namespace
}  // namespace lockstep::test
