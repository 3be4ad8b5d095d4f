#include <sys/stat.h>

#include <csignal>
#include <thread>

#include "e2e/program.h"

namespace lockstep::test {
namespace {

class Watchdog : public Program {
 protected:
  void expect_gone(int ranks) const {
    for (int rank = 0; rank < ranks; ++rank) {
      // A zombie has no program.
      std::error_code gone;
      EXPECT_EQ(std::filesystem::read_symlink("/proc/" + std::to_string(rank_id(rank)) + "/exe", gone), "") << rank;
    }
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

TEST_F(Watchdog, CoversTheStartOfMpi) {
  const Words one_rank_never_starts{
      "-np", "2", "sh", "-c", R"([ $OMPI_COMM_WORLD_RANK = 1 ] && exec sleep 100; exec "$@")", "sh"};
  EXPECT_THAT(run(Words{"env", "LOCKSTEP_START_TIMEOUT_SECONDS=1"} + mpirun() + one_rank_never_starts +
                  Words{program()} + endless)
                  .error(1),
              HasSubstr("while starting MPI"));
}

}  // namespace
}  // namespace lockstep::test
