#include <sys/stat.h>

#include <csignal>
#include <sstream>
#include <thread>

#include "e2e/program.h"

namespace lockstep::test {
namespace {

class Watchdog : public Program {
 protected:
  void expect_gone(int ranks) const {
    for (int rank = 0; rank < ranks; ++rank) EXPECT_FALSE(is_running(rank_id(rank))) << rank;
  }

  const Words endless = Words{"train", config("smoke_resnet"), "--output", "run", "--threads", "1"} +
                        set({"train.steps=1e9", "train.eval_every=0", "train.timeout_seconds=2"});
};

TEST_F(Watchdog, BlamesAFrozenRankAndNoOther) {
  for (const int culprit : {0, 1, 2}) {
    Process job = start(on_ranks(3) + endless);
    job.await(" loss ");
    kill(rank_id(culprit), SIGSTOP);
    const std::string error = job.finish().error(1);
    EXPECT_THAT(error, testing::ContainsRegex("step [0-9]+: rank " + std::to_string(culprit) +
                                              R"( \(.+\) has been silent for 2 s .* while)"));
    EXPECT_EQ(error.find("rank"), error.rfind("rank"));
    expect_gone(3);
  }
}

TEST_F(Watchdog, ALaterRankSpeaksWhenTheFirstTwoFreezeTogether) {
  Process job = start(on_ranks(3) + endless);
  job.await(" loss ");
  for (const int rank : {0, 1}) kill(rank_id(rank), SIGSTOP);
  EXPECT_THAT(job.finish().error(1), testing::ContainsRegex(R"(rank 0 \(.+\) has been silent)"));
  expect_gone(3);
}

TEST_F(Watchdog, BlamesARankThatIsStuckInARead) {
  lockstep(endless + Words{"--stop-after", "1"}).result();
  // Opening a pipe waits for a writer.
  std::filesystem::remove(newest_checkpoint("run") / "model.safetensors");
  ASSERT_EQ(mkfifo((newest_checkpoint("run") / "model.safetensors").c_str(), 0600), 0);
  for (const Words& launcher : {Words{program()}, on_ranks(2)}) {
    EXPECT_THAT(run(launcher + endless).error(1),
                AllOf(HasSubstr("rank 0 ("), HasSubstr("has made no progress for 2 s")));
  }
  expect_gone(2);
}

TEST_F(Watchdog, LeavesALongEvaluationAndASuspendedJobAlone) {
  Process job = start(on_ranks(2) + endless + set({"train.steps=1", "data.eval_samples=1e9"}));
  job.await("step 1/1");
  std::this_thread::sleep_for(std::chrono::seconds(3));
  for (const int rank : {0, 1}) kill(rank_id(rank), SIGSTOP);
  std::this_thread::sleep_for(std::chrono::seconds(3));
  for (const int rank : {0, 1}) kill(rank_id(rank), SIGCONT);
  std::this_thread::sleep_for(std::chrono::milliseconds(500));
  kill(job.id(), SIGUSR1);
  const Outcome outcome = job.finish();
  EXPECT_EQ(outcome.status, 75) << outcome.err;
}

TEST_F(Watchdog, LeavesAJobAloneThatWasSuspendedJustBeforeAVerdict) {
  Words ranks = on_ranks(2);
  ranks.insert(ranks.end() - 1, {"env", "LD_PRELOAD=" LOCKSTEP_SUSPEND_IN_PROBE});
  Process job = start(ranks + endless);
  job.await(" loss ");
  scratch.write("suspend", "");
  std::this_thread::sleep_for(std::chrono::seconds(3));
  for (const int rank : {0, 1}) {
    EXPECT_THAT(run({"cat", "/proc/" + std::to_string(rank_id(rank)) + "/status"}).out, HasSubstr("(stopped)"));
    kill(rank_id(rank), SIGCONT);
  }
  kill(job.id(), SIGUSR1);
  const Outcome outcome = job.finish();
  EXPECT_EQ(outcome.status, 75) << outcome.err;
}

TEST_F(Watchdog, CoversTheStartOfMpi) {
  const Words one_rank_never_starts{
      "-np", "2", "sh", "-c", R"([ $OMPI_COMM_WORLD_RANK = 1 ] && exec sleep 100; exec "$@")", "sh"};
  EXPECT_THAT(run(Words{"env", "LOCKSTEP_START_TIMEOUT_SECONDS=1"} + mpirun() + one_rank_never_starts +
                  Words{program()} + endless)
                  .error(1),
              HasSubstr("has been waiting for 1 s (LOCKSTEP_START_TIMEOUT_SECONDS) while starting MPI"));
}

TEST_F(Watchdog, CoversTheEndOfMpi) {
  if (!can_trace()) GTEST_SKIP() << "strace is missing, or ptrace is not allowed";
  // MPI shuts its sockets down only as it ends.
  const Words stalled{"-np",    "1", "strace", "-o", "/dev/null", "-e", "inject=shutdown:delay_enter=4s:when=1",
                      program()};
  const Outcome outcome = run(mpirun() + stalled + endless + set({"train.steps=1"}));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("has been waiting for 2 s (train.timeout_seconds) while leaving MPI"));
  EXPECT_EQ(newest_checkpoint("run").filename(), "step-00000001");
}

TEST_F(Watchdog, LeavesASlowSaveAlone) {
  if (!can_trace()) GTEST_SKIP() << "strace is missing, or ptrace is not allowed";
  const std::string slow_writes = "strace -o trace -y -e trace=write -e inject=write:delay_enter=35ms";
  EXPECT_EQ(run_unequal(0, slow_writes, endless + set({"train.steps=1"})).result()["status"], "completed");
  double seconds = 0;
  std::istringstream trace(read_file(scratch / "trace"));
  for (std::string call; std::getline(trace, call);) {
    if (call.find("tmp-step-") != std::string::npos && call.ends_with("(DELAYED)")) seconds += 0.035;
  }
  EXPECT_GT(seconds, 2.5) << "the save must outlast the limit";
}

TEST_F(Watchdog, NamesASlowRankAndGoesOn) {
  if (!can_trace()) GTEST_SKIP() << "strace is missing, or ptrace is not allowed";
  // oneDNN then writes a line for each of its kernels.
  const std::string slow_kernels =
      R"(sh -c 'exec "$@" >/dev/null' sh strace -o /dev/null -E ONEDNN_VERBOSE=1 -e inject=write:delay_enter=5ms)";
  Process job =
      start(unequal(1, slow_kernels) + endless +
            set({"data.image_size=6", "train.batch_size=8", "train.log_every=1", "train.timeout_seconds=60"}));
  job.await("times as long as the other ranks");
  scratch.write("run/STOP", "");
  const Outcome outcome = job.finish();
  EXPECT_EQ(outcome.result()["status"], "stopped");
  EXPECT_THAT(outcome.err, testing::ContainsRegex(R"(warning: rank 1 \([^)]+\) takes)"));
}

TEST_F(Watchdog, AKilledRankEndsTheJobAndIsTheOneNamed) {
  for (const int culprit : {0, 1}) {
    Process job = start(on_ranks(2) + endless + set({"train.timeout_seconds=300"}));
    job.await(" loss ");
    kill(rank_id(culprit), SIGKILL);
    const Outcome outcome = job.finish();
    EXPECT_EQ(outcome.status, 128 + SIGKILL);
    EXPECT_EQ(outcome.out, "");
    EXPECT_THAT(outcome.err, AllOf(HasSubstr("process rank " + std::to_string(culprit)), Not(HasSubstr("error:"))));
    expect_gone(2);
  }
}

}  // namespace
}  // namespace lockstep::test
