#include <csignal>
#include <sstream>
#include <thread>

#include "e2e/program.h"

namespace lockstep::test {
namespace {

namespace fs = std::filesystem;

class Saving : public Program {
 protected:
  static Words job(const std::string& folder = "run") {
    return Words{"train", config("smoke_resnet"), "--output", folder, "--threads", "1"} +
           set({"data.image_size=6", "train.batch_size=8", "train.steps=12", "train.eval_every=2",
                "checkpoint.every_steps=2"});
  }

  std::string weights(const std::string& checkpoint) const {
    return read_file(scratch / checkpoint / "model.safetensors");
  }
};

TEST_F(Saving, AnEmptiedFileAndAFlippedBitLeaveTheThirdNewest) {
  lockstep(job()).result();
  const std::string expected = weights("run/checkpoints/step-00000012");
  write_file(scratch / "run/checkpoints/step-00000012/manifest.json", "");
  std::string flipped = weights("run/checkpoints/step-00000010");
  flipped.back() ^= 1;
  write_file(scratch / "run/checkpoints/step-00000010/model.safetensors", flipped);
  EXPECT_THAT(lockstep({"inspect", "run/checkpoints/step-00000010"}).error(),
              HasSubstr("model.safetensors is damaged"));

  EXPECT_THAT(lockstep(job()).err,
              AllOf(HasSubstr("step-00000012/manifest.json is damaged"),
                    HasSubstr("step-00000010/model.safetensors is damaged"), HasSubstr("resuming from step 8")));
  EXPECT_TRUE(weights("run/checkpoints/step-00000012") == expected);
  EXPECT_TRUE(weights("run/checkpoints/damaged-step-00000010") == flipped);
  EXPECT_TRUE(fs::exists(scratch / "run/checkpoints/damaged-step-00000012"));
}

TEST_F(Saving, ANewerFormatIsNotTakenForDamage) {
  lockstep(job()).result();
  write_file(newest_checkpoint("run") / "manifest.json", R"({"format_version": 99})");
  EXPECT_THAT(lockstep(job()).error(), HasSubstr("format version is 99"));
}

TEST_F(Saving, TheBestAndEveryNthOutlivePruningAndAResume) {
  // The worst loss comes early, so only pruning or a forgetful resume could replace it.
  const Words keeping = job() + set({"checkpoint.keep=1", "checkpoint.keep_every_steps=4",
                                     R"(checkpoint.best={"metric": "loss", "mode": "max"})"});
  lockstep(keeping + Words{"--stop-after", "7"}, 2).result();
  fs::rename(scratch / "run/checkpoints/best", scratch / "run/checkpoints/best.previous");  // As a kill may leave it.
  lockstep(keeping, 2).result();
  EXPECT_THAT(names_in(scratch / "run/checkpoints"),
              ElementsAre("best", "step-00000004", "step-00000008", "step-00000012"));

  Json worst{{"loss", 0}};
  for (const Json& record : metrics("run")) {
    if (record["split"] == "eval" && record["loss"] > worst["loss"]) worst = record;
  }
  ASSERT_LT(worst["step"], 7);
  EXPECT_EQ(lockstep({"eval", "run/checkpoints/best"}, 2).result(), worst);
  EXPECT_THAT(lockstep({"inspect", "run/checkpoints/best"}).out,
              AllOf(HasSubstr("step " + worst["step"].dump() + ","), HasSubstr("best loss"),
                    HasSubstr("stem.conv.weight.velocity"), HasSubstr("\"depth\"")));
  EXPECT_THAT(lockstep(job("other") + set({"checkpoint.best.metric=accuracy", "data.eval_samples=0"})).error(),
              HasSubstr("checkpoint.best"));
}

TEST_F(Saving, InTheBackgroundGivesTheSameFilesAndReportsAFailure) {
  lockstep(job("plain"), 2).result();
  lockstep(job() + set({"checkpoint.async=true"}), 2).result();
  ASSERT_EQ(names_in(scratch / "run/checkpoints"), names_in(scratch / "plain/checkpoints"));
  for (const std::string& name : names_in(scratch / "run/checkpoints")) {
    EXPECT_TRUE(weights("run/checkpoints/" + name) == weights("plain/checkpoints/" + name)) << name;
  }
  // The only save is the last, so nothing but the end of the run can notice.
  const Words longer = job() + set({"checkpoint.async=true", "train.steps=13"});
  EXPECT_THAT(run_unequal(0, "prlimit --fsize=100000", longer).error(1), HasSubstr("File too large"));
  EXPECT_EQ(newest_checkpoint("run").filename(), "step-00000012");
}

TEST_F(Saving, AKillOrAFailureInTheBackgroundLosesNothing) {
  if (!can_trace()) GTEST_SKIP() << "strace is missing, or ptrace is not allowed";
  const Words async = job() + set({"checkpoint.async=true", "train.eval_every=0"});
  lockstep(job("plain")).result();
  lockstep(async + Words{"--stop-after", "2"}).result();

  // strace counts for each thread, and only the one that saves writes this often.
  const Words kill_in_a_save{"strace", "-f", "-o", "/dev/null", "-e", "inject=write:signal=KILL:when=40", program()};
  EXPECT_EQ(run(kill_in_a_save + async).status, -1);
  EXPECT_THAT(names_in(scratch / "run/checkpoints"), ElementsAre(HasSubstr("tmp-step-00000004"), "step-00000002"));

  // This run has no end at which to notice.
  EXPECT_THAT(run_unequal(0, "prlimit --fsize=100000", async + set({"train.steps=1e9"})).error(1),
              AllOf(HasSubstr("step-00000004"), HasSubstr("File too large")));
  EXPECT_THAT(names_in(scratch / "run/checkpoints"), ElementsAre("step-00000002"));

  EXPECT_THAT(lockstep(async).err, HasSubstr("resuming from step 2"));
  EXPECT_TRUE(weights("run/checkpoints/step-00000012") == weights("plain/checkpoints/step-00000012"));
}

TEST_F(Saving, EvalWatchesARunToItsEnd) {
  Process watcher = start({program(), "eval", "run", "--watch", "--threads", "1"});
  watcher.await("waiting for a checkpoint");
  lockstep(job() + set({"checkpoint.keep=6"})).result();
  std::istringstream lines(watcher.finish().out);
  for (const Json& record : metrics("run")) {
    if (record["split"] != "eval") continue;
    std::string line;
    ASSERT_TRUE(std::getline(lines, line));
    EXPECT_EQ(Json::parse(line), record);
  }
}

TEST_F(Saving, ALiveJobsFolderIsRefusedAndADeadOnesIsNot) {
  Process first = start(Words{program()} + job() + set({"train.steps=1e9"}));
  first.await(" loss ");
  for (const Words& flags : {Words{}, Words{"--fresh"}}) {
    EXPECT_THAT(lockstep(job() + flags, 2).error(),
                HasSubstr("in use by another job (process " + std::to_string(first.id())));
  }
  kill(first.id(), SIGKILL);
  first.finish();
  EXPECT_EQ(lockstep(job() + Words{"--fresh"}).result()["status"], "completed");
}

TEST_F(Saving, ALockFromAHostThatFlockDoesNotReachCountsWhileItChanges) {
  scratch.write("run/.lock", "process 7 on elsewhere; 1\n");
  Process second = start(Words{program()} + job());
  second.await("checking whether it still runs");
  scratch.write("run/.lock", "process 7 on elsewhere; 2\n");
  EXPECT_THAT(second.finish().error(), HasSubstr("process 7 on elsewhere"));
  EXPECT_EQ(lockstep(job()).result()["status"], "completed");
}

TEST_F(Saving, DataThatChangedOnDiskIsRefusedUnlessTold) {
  const Words text = Words{"train", config("text_bytes"), "--output", "run"} +
                     set({"data.train=book.txt", "model.context=8", "model.layers=1"});
  scratch.write("book.txt", std::string(500, 'a') + "\n");
  lockstep(text + Words{"--stop-after", "1"}).result();
  scratch.write("book.txt", "\xEF\xBB\xBF" + std::string(500, 'a') + "\r\n");
  lockstep(text + Words{"--stop-after", "2"}).result();
  scratch.write("book.txt", std::string(500, 'b') + "\n");
  EXPECT_THAT(lockstep(text + Words{"--stop-after", "3"}).error(),
              AllOf(HasSubstr("files under `data`"), HasSubstr("--resume")));
  EXPECT_EQ(lockstep(text + Words{"--stop-after", "3", "--resume"}).result()["step"], 3);
}

}  // namespace
}  // namespace lockstep::test
