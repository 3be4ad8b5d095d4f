// Commands that read a run while a job writes to it.

#include <csignal>

#include "e2e/small_run.h"

namespace lockstep::test {
namespace {

using BesideAJob = SmallRun;

TEST_F(BesideAJob, PruningAndANewBestBreakNoReader) {
  for (const char* best : {"checkpoint.best=null", "checkpoint.best={}"}) {
    Process process = start(endless({text(), best, "checkpoint.every_steps=1", "checkpoint.keep=1",
                                     "train.eval_every=1", "schedule.type=constant"}) +
                            Words{"--fresh"});
    process.await("step 3/");
    for (int turn = 0; turn < 4; ++turn) {
      std::filesystem::remove_all(scratch / "model");
      for (const Words& command : {Words{"eval", "run"},
                                   {"export", "run", "model"},
                                   {"inspect", "run"},
                                   {"generate", "run", "--prompt", "a", "--max-tokens", "2"}}) {
        const Outcome outcome = lockstep(command);
        EXPECT_EQ(outcome.status, 0) << outcome.err;
      }
    }
    kill(process.id(), SIGTERM);
    EXPECT_EQ(process.finish().status, 75);
  }
}

TEST_F(BesideAJob, WatchEndsOnAFailedRunAndOnAFile) {
  lockstep(job({R"(optimizer={"type": "sgd", "learning_rate": 1e9, "clip_norm": 0})"})).error(1);
  EXPECT_THAT(lockstep({"eval", "run", "--watch"}).error(1), AllOf(HasSubstr("has failed"), HasSubstr("diverged")));
  for (const char* path : {"c.json", "c.json/run"})
    EXPECT_THAT(lockstep({"eval", path, "--watch"}).error(), HasSubstr("is a file"));
}

TEST_F(BesideAJob, WatchFollowsFresh) {
  lockstep(job() + Words{"--stop-after", "10"}).result();
  Process watch = start({program(), "eval", "run", "--watch"});
  watch.await("parameters");
  lockstep(job({"train.steps=4"}) + Words{"--fresh"}).result();
  const Outcome outcome = watch.finish();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, testing::ContainsRegex(R"("step": 10,.*"step": 4,)"));
}

}  // namespace
}  // namespace lockstep::test
