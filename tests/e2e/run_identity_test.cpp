// A run is its folder.

#include "e2e/small_run.h"

namespace lockstep::test {
namespace {

namespace fs = std::filesystem;

using RunIdentity = SmallRun;

const Words kHalfWay{"--stop-after", "10"};

TEST_F(RunIdentity, ACopyGoesOnInTheCopy) {
  lockstep(job({}, "control")).result();
  lockstep(job() + kHalfWay).result();
  for (const std::string argument : {"copy", "copy/", "copy/config.json"}) {
    fs::remove_all(scratch / "copy");
    fs::copy(scratch / "run", scratch / "copy", fs::copy_options::recursive);
    EXPECT_THAT(lockstep({"train", argument, "--threads", "1"}).err, HasSubstr("resuming from step 10"));
    EXPECT_EQ(state("copy"), state("control"));
  }
  EXPECT_THAT(saved(), ElementsAre(10));
  EXPECT_EQ(lockstep({"plan", "run", "--json"}).result()["steps"], 20);
}

TEST_F(RunIdentity, TwoConfigsOfOneNameDoNotShareIt) {
  for (const char* file : {"project/a/c.json", "project/b/c.json"}) scratch.write(file, read_file(scratch / "c.json"));
  const auto train_in = [&](const std::string& folder, const Words& arguments) {
    return run(Words{"env", "--chdir", folder, program(), "train"} + arguments);
  };
  train_in("project", Words{"a/c.json"} + kHalfWay).result();
  EXPECT_THAT(train_in("project", {"b/c.json"}).error(), AllOf(HasSubstr("is the run of"), HasSubstr("a/c.json")));
  fs::copy(scratch / "project", scratch / "copy", fs::copy_options::recursive);
  EXPECT_EQ(train_in("copy", {"./a/c.json"}).result()["step"], 20);
  EXPECT_THAT(saved("project/runs/c"), ElementsAre(10));
}

TEST_F(RunIdentity, ASettingThatCannotActOnAFinishedRunIsRefused) {
  const Json summary = lockstep(job()).result();
  for (const std::string setting :
       {"schedule.type=linear", "train.steps=10", "train.precision=bf16", "optimizer.learning_rate=0.5"}) {
    EXPECT_THAT(lockstep(job({setting}) + Words{"--resume"}).error(),
                AllOf(HasSubstr(setting.substr(0, setting.find('=')) + " was "), HasSubstr("no step left")));
  }
  EXPECT_EQ(lockstep(job({"train.time_limit_minutes=5"})).result(), summary);
  fs::remove(scratch / "run/summary.json");  // As if it had been killed after its last save.
  EXPECT_THAT(lockstep(job({"schedule.type=linear"})).error(), HasSubstr("no step left"));
}

TEST_F(RunIdentity, TheSameDataAtAnotherPathResumes) {
  lockstep(job({text()}, "control")).result();
  lockstep(job({text()}) + kHalfWay).result();
  EXPECT_THAT(lockstep(job({text("other.txt", "the quick brown cat ")})).error(), HasSubstr("data.train was"));
  lockstep(job({text("moved.txt")})).result();
  EXPECT_EQ(state("run"), state("control"));
}

TEST_F(RunIdentity, AResumeNeverReadsThePretrainedModel) {
  lockstep(job({text()}, "base")).result();
  const Words tune{text(), "data.tokenizer=null", R"(model={"pretrained": "base"})"};
  lockstep(job(tune, "control")).result();
  lockstep(job(tune) + kHalfWay).result();
  scratch.write("base/checkpoints/step-00000020/manifest.json", "damaged");
  lockstep(job(tune)).result();
  EXPECT_EQ(state("run"), state("control"));
}

TEST_F(RunIdentity, ABranchHasTheOptimizerAndThePlaceInTheData) {
  lockstep(job({"checkpoint.every_steps=10"}), 2).result();
  const Words from{"--from", "run/checkpoints/step-00000010"};
  EXPECT_THAT(lockstep(job() + from).error(), HasSubstr("--from starts a new run"));
  EXPECT_THAT(lockstep(job({}, "late") + Words{"--from", "run"}).error(), HasSubstr("let it take more steps"));

  lockstep(job({"optimizer.learning_rate=0.01"}, "faster") + from).result();
  EXPECT_NE(state("faster"), state("run"));
  EXPECT_EQ(metrics("faster").front()["step"], 11);

  // The same command goes on with the branch, which needs its source no more.
  lockstep(job({}, "same") + from + Words{"--stop-after", "15"}, 2).result();
  fs::remove_all(scratch / from.back());
  EXPECT_THAT(lockstep(job({}, "same") + from, 2).err, HasSubstr("resuming from step 15"));
  EXPECT_EQ(state("same"), state("run"));

  lockstep(job({"train.seed=1"}, "other") + Words{"--stop-after", "10"}).result();
  EXPECT_THAT(lockstep(job({}, "same") + Words{"--from", "other/checkpoints/step-00000010"}).error(),
              HasSubstr("holds another"));
}

TEST_F(RunIdentity, APatternOfVeryManyFilesStaysAPattern) {
  const Path first = scratch.write("texts/0.txt", "some text");
  for (int number = 1; number <= 10'000; ++number)
    fs::create_hard_link(first, scratch / ("texts/" + std::to_string(number) + ".txt"));
  const Words many =
      job({R"(data={"type": "text", "tokenizer": "bytes", "train": "texts/*.txt", "eval_fraction": 0})"});
  lockstep(many + kHalfWay).result();
  EXPECT_THAT(read_file(scratch / "run/config.json"), HasSubstr("texts/*.txt"));
  EXPECT_EQ(lockstep({"train", "run"}).result()["step"], 20);
}

}  // namespace
}  // namespace lockstep::test
