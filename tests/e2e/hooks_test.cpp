// --on-record, --on-checkpoint and --on-end. tests/peers has the shipped hooks, with the real trackers.

#include <csignal>
#include <sstream>
#include <thread>

#include "e2e/small_run.h"

namespace lockstep::test {
namespace {

class Hooking : public SmallRun {
 protected:
  std::vector<Json> lines_in(const std::string& file) const {
    std::vector<Json> lines;
    std::istringstream text(read_file(scratch / file));
    for (std::string line; std::getline(text, line);) lines.push_back(Json::parse(line));
    return lines;
  }

  /// Shell code that leaves the path from the input's line in $path.
  static constexpr const char* kReadPath = R"sh(read -r line; path=${line#*: \"}; path=${path%\"\}}; )sh";
};

TEST_F(Hooking, EachHookReadsItsLinesAndPrintsOnlyToTheLog) {
  const std::string folder = "it's $(touch injected)";
  const Outcome outcome =
      lockstep(job({"checkpoint.every_steps=8", "checkpoint.best={}", "train.eval_every=20"}, folder) +
               Words{"--on-record", "cat >>records; echo error: only a hook", "--on-checkpoint", "cat >>checkpoints",
                     "--on-end", R"(cat >>end; printf %s "$LOCKSTEP_RUN_FOLDER" >folder)"});
  EXPECT_THAT(lines_in("end"), ElementsAre(outcome.result()));
  EXPECT_EQ(lines_in("records"), metrics(folder));
  const auto line = [&](const Json& step, const char* name) {
    return Json{{"step", step}, {"checkpoint", scratch / folder / "checkpoints" / name}};
  };
  EXPECT_THAT(lines_in("checkpoints"),
              testing::IsSupersetOf({line(8, "step-00000008"), line(16, "step-00000016"), line(20, "step-00000020"),
                                     line(outcome.result()["best"]["step"], "best")}));
  EXPECT_EQ(read_file(scratch / "folder"), scratch / folder);
  EXPECT_FALSE(exists(scratch / "injected"));
  EXPECT_THAT(outcome.err,
              AllOf(HasSubstr("\n--on-record: error: only a hook\n"), Not(HasSubstr("warning: the command"))));
}

TEST_F(Hooking, ACheckpointIsWholeUntilItsHookEndsAndIsThenPruned) {
  // The first command is still waiting when the last save prunes.
  const std::string hook = "until [ -e run/summary.json ]; do sleep 0.01; done; " + std::string(kReadPath) + program() +
                           R"( inspect "$path" >/dev/null && basename "$path" >>whole)";
  lockstep(job({"checkpoint.every_steps=7", "checkpoint.keep=1", "checkpoint.async=true"}) +
           Words{"--on-checkpoint", hook})
      .result();
  EXPECT_EQ(read_file(scratch / "whole"), "step-00000007\nstep-00000014\nstep-00000020\n");
  EXPECT_THAT(saved(), ElementsAre(20));
}

TEST_F(Hooking, BrokenHooksAreWarningsAndAStuckOneIsKilled) {
  const Outcome broken = lockstep(
      job() + Words{"--on-record", "./missing", "--on-checkpoint", "exit 3", "--on-end", "kill -TERM $$; sleep 9"});
  EXPECT_EQ(broken.result()["status"], "completed");
  EXPECT_THAT(broken.err, AllOf(HasSubstr("warning: the command of --on-record failed with status 127"),
                                HasSubstr("warning: the command of --on-checkpoint for step 20 failed with status 3"),
                                HasSubstr("warning: the command of --on-end was killed by signal 15")));

  // The wait is longer than the watchdog's limit.
  const Outcome stuck = lockstep(job({"train.timeout_seconds=2"}, "stuck") +
                                 Words{"--on-record", "sleep 600 & echo $! >sleeper; wait", "--hook-timeout", "3"});
  EXPECT_EQ(stuck.result()["status"], "completed");
  EXPECT_THAT(stuck.err, AllOf(HasSubstr("waiting up to 3 s for --on-record\n"),
                               HasSubstr("warning: the command of --on-record has not ended, and is killed")));
  const int sleeper = std::stoi(read_file(scratch / "sleeper"));
  for (const Stopwatch age; is_running(sleeper) && age.seconds() < 60;) std::this_thread::yield();
  EXPECT_FALSE(is_running(sleeper));
  EXPECT_EQ(state("stuck"), state("run"));
}

TEST_F(Hooking, OnRanksAHookRunsOnceAndCanRunLockstep) {
  const Outcome outcome =
      lockstep(job() + Words{"--on-record", "exec ls /proc/self/fd >>descriptors", "--on-end",
                             program() + " train run --threads 1 --set train.steps=21 --resume >>again"},
               2);
  EXPECT_EQ(outcome.result()["ranks"], 2);
  EXPECT_EQ(read_file(scratch / "descriptors"), "0\n1\n2\n3\n");  // The last is the listing's own.
  const std::vector<Json> again = lines_in("again");
  ASSERT_EQ(again.size(), 1) << outcome.err;
  EXPECT_EQ(again[0]["step"], 21);
  EXPECT_EQ(again[0]["ranks"], 1);
}

TEST_F(Hooking, CtrlCStopsTheRunButNotItsHooks) {
  Process process =
      start(Words{"setsid"} + endless() + Words{"--on-record", "echo reading; cat >records", "--on-end", "cat >end"});
  process.await("--on-record: reading");
  kill(-process.id(), SIGINT);  // To the whole group, as from a terminal.
  const Outcome outcome = process.finish();
  EXPECT_EQ(outcome.status, 75);
  EXPECT_EQ(lines_in("records"), metrics("run"));
  EXPECT_EQ(lines_in("end").at(0)["status"], "stopped");
  EXPECT_THAT(outcome.err, HasSubstr("next: lockstep train run --on-record 'echo reading; cat >records' --on-end"));
}

TEST_F(Hooking, ASignalEndsTheWaitForHooks) {
  Process process = start(Words{program()} + job() + Words{"--on-end", "sleep 600", "--hook-timeout", "600"});
  process.await("waiting up to 600 s");
  kill(process.id(), SIGTERM);
  const Outcome outcome = process.finish();
  EXPECT_EQ(outcome.result()["status"], "completed");
  EXPECT_THAT(outcome.err, HasSubstr("--on-end has not ended, and is killed at a stop signal"));
}

TEST_F(Hooking, AFailedRunWithNoFolderGivesItsSummaryAndARefusedOneNone) {
  const Words train{"train", "c.json", "--threads", "1", "--on-end", "cat >>end", "--on-checkpoint", "true"};
  const Outcome failed =
      lockstep(train + set({"output_dir=null", "optimizer.learning_rate=1e9", "optimizer.weight_decay=1"}));
  EXPECT_THAT(failed.error(1), HasSubstr("diverged"));
  EXPECT_THAT(failed.err, HasSubstr("warning: --on-checkpoint will not run"));
  lockstep(train + set({"train.stepz=1"})).error();
  const std::vector<Json> ends = lines_in("end");
  ASSERT_EQ(ends.size(), 1);
  EXPECT_EQ(ends[0]["status"], "failed");
  EXPECT_GT(ends[0]["step"], 0);
  EXPECT_EQ("error: " + ends[0]["error"].get<std::string>(), failed.error(1));

  EXPECT_THAT(lockstep(job() + Words{"--on-end", ""}).error(), HasSubstr("--on-end: the command is empty"));
}

}  // namespace
}  // namespace lockstep::test
