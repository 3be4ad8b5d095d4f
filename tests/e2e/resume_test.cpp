#include "e2e/program.h"

namespace lockstep::test {
namespace {

namespace fs = std::filesystem;

class Resume : public Program {
 protected:
  /// An epoch is 5 steps and a part.
  static Words job(const std::string& name, const std::string& folder) {
    return Words{"train", config(name), "--output", folder} +
           set({"data.samples=53", "data.eval_samples=9", "train.batch_size=10", "train.steps=14", "train.log_every=2",
                "train.eval_every=4"});
  }

  void expect_same_run(const std::string& one, const std::string& other) const {
    for (const char* file : {"model.safetensors", "optimizer.safetensors"}) {
      EXPECT_TRUE(read_file(newest_checkpoint(one) / file) == read_file(newest_checkpoint(other) / file))
          << one << " " << file;
    }
    const auto without_times = [&](const std::string& folder) {
      std::vector<Json> records = metrics(folder);
      for (Json& record : records) {
        for (const char* key : {"samples_per_second", "tokens_per_second", "flops_per_second", "data_wait"})
          record.erase(key);
      }
      return records;
    };
    EXPECT_EQ(without_times(one), without_times(other));
  }

  void expect_exact_resume(const std::string& name, int ranks, const Words& settings) {
    for (const std::string precision : {"f32", "bf16"}) {
      for (const std::string optimizer : {"sgd", "adamw"}) {
        const Words variant = Words{"--precision", precision} + set({"optimizer.type=" + optimizer}) + settings;
        const std::string stopped = precision + optimizer;
        lockstep(job(name, stopped + "-whole") + variant, ranks).result();
        for (const int step : {7, 9}) {
          const Json summary =
              lockstep(job(name, stopped) + variant + Words{"--stop-after", std::to_string(step)}, ranks).result();
          EXPECT_EQ(summary["status"], "stopped");
          EXPECT_EQ(summary["step"], step);
        }
        const Outcome last = lockstep(job(name, stopped) + variant, ranks);
        EXPECT_EQ(last.result()["status"], "completed");
        EXPECT_THAT(last.err, HasSubstr("resuming from step 9"));
        expect_same_run(stopped, stopped + "-whole");
      }
    }
  }
};

TEST_F(Resume, AResNetOnOneRankGivesTheSameBytes) {
  expect_exact_resume("smoke_resnet", 1, set({"train.micro_batch_size=4"}));
}

TEST_F(Resume, AResNetOnTwoRanksGivesTheSameBytes) { expect_exact_resume("smoke_resnet", 2, {}); }

TEST_F(Resume, AGptWithDropoutOnThreeRanksGivesTheSameBytes) {
  expect_exact_resume("smoke_transformer", 3, set({"model.attention_dropout=0.1"}));
}

TEST_F(Resume, AfterACrashLogsEachStepOnceAndSweepsUp) {
  const Words saving = set({"checkpoint.every_steps=5"});
  lockstep(job("smoke_resnet", "whole") + saving).result();
  fs::copy(scratch / "whole", scratch / "crashed", fs::copy_options::recursive);
  fs::rename(newest_checkpoint("crashed"), scratch / "crashed/checkpoints/.lockstep-tmp-step-00000014-0");
  write_file(scratch / "crashed/metrics.jsonl", read_file(scratch / "crashed/metrics.jsonl") + R"({"step": 1)");

  EXPECT_THAT(lockstep(job("smoke_resnet", "crashed") + saving).err, HasSubstr("resuming from step 10"));
  expect_same_run("crashed", "whole");
  EXPECT_THAT(names_in(scratch / "crashed/checkpoints"),
              ElementsAre("step-00000005", "step-00000010", "step-00000014"));
}

TEST_F(Resume, SavesByTheClockAndKeepsTheNewest) {
  lockstep(job("smoke_resnet", "run") + set({"checkpoint.every_minutes=1e-9", "checkpoint.keep=2"}), 2).result();
  EXPECT_THAT(names_in(scratch / "run/checkpoints"), ElementsAre("step-00000013", "step-00000014"));
}

TEST_F(Resume, AcceptsALongerRunAndRefusesAnotherExperimentUnlessTold) {
  const Words run = job("smoke_resnet", "run");
  const Json first = lockstep(run).result();
  EXPECT_EQ(lockstep(run).result()["eval"], first["eval"]);
  EXPECT_EQ(lockstep(run + set({"train.steps=30", "train.log_every=3"}), 2).result()["step"], 30);

  const std::string before = read_file(scratch / "run/config.json");
  const Words changed = run + set({"train.steps=32", "train.seed=1", "optimizer.type=adam"});
  EXPECT_THAT(lockstep(changed, 2).error(),
              AllOf(HasSubstr("train.seed was 0 and is now 1"), HasSubstr("optimizer.type"), HasSubstr("--resume")));
  EXPECT_THAT(lockstep(run + set({"model.depth=14", "train.steps=32"}) + Words{"--resume"}).error(),
              HasSubstr("stage1.block1.first.conv.weight"));
  EXPECT_EQ(read_file(scratch / "run/config.json"), before);

  EXPECT_THAT(lockstep(changed + Words{"--resume"}).err,
              AllOf(HasSubstr("resuming from step 30"), HasSubstr("starts afresh")));
  EXPECT_EQ(lockstep(run + Words{"--fresh"}).result()["eval"], first["eval"]);
  EXPECT_EQ(newest_checkpoint("run/previous-1").filename(), "step-00000032");
}

TEST_F(Resume, RefusesADamagedCheckpointAndLeavesItAlone) {
  lockstep(job("smoke_resnet", "run") + Words{"--stop-after", "3"}).result();
  fs::resize_file(newest_checkpoint("run") / "optimizer.safetensors", 1000);
  EXPECT_THAT(lockstep(job("smoke_resnet", "run"), 2).error(),
              HasSubstr("step-00000003/optimizer.safetensors is damaged"));
  EXPECT_THAT(names_in(scratch / "run/checkpoints"), ElementsAre("step-00000003"));
}

TEST_F(Resume, KeepsAUsersOwnConfigInTheOutputFolder) {
  const std::string mine = read_file(config("smoke_resnet"));
  scratch.write("experiment/config.json", mine);
  scratch.write("experiment/checkpoints/other.pt", "another tool's");
  lockstep(Words{"train", "experiment/config.json", "--output", "experiment"} + set({"train.steps=1"})).result();
  EXPECT_EQ(read_file(scratch / "experiment/previous-1/config.json"), mine);
  EXPECT_THAT(names_in(scratch / "experiment/checkpoints"), ElementsAre("other.pt", "step-00000001"));
}

TEST_F(Resume, LeavesAFinishedRunAloneAndFinishesOneThatWasShortened) {
  const Words run = job("smoke_resnet", "run");
  lockstep(run + Words{"--stop-after", "7"}).result();
  const Json finished = lockstep(run + set({"train.steps=7"})).result();
  EXPECT_EQ(finished["status"], "completed");
  EXPECT_EQ(finished["eval"]["step"], 7);

  const std::string config_before = read_file(scratch / "run/config.json");
  EXPECT_EQ(lockstep(run + set({"train.steps=7"}), 2).result(), finished);
  EXPECT_THAT(lockstep(run + set({"train.steps=5"}), 2).error(), HasSubstr("is already at step 7"));
  EXPECT_EQ(read_file(scratch / "run/config.json"), config_before);

  // As if it had been killed between its last save and its summary.
  const std::vector<Json> records = metrics("run");
  fs::remove(scratch / "run/summary.json");
  EXPECT_EQ(lockstep(run + set({"train.steps=7"}), 2).result()["eval"], finished["eval"]);
  EXPECT_EQ(metrics("run"), records);
}

// The folder was stopped at step 20 of 30. The losses are those of the build that wrote it.
TEST_F(Resume, OpensARunFolderOfFormatVersion1) {
  fs::copy(source_path("tests/data/format_1"), scratch / "run", fs::copy_options::recursive);
  EXPECT_NEAR(lockstep({"eval", "run"}).result()["loss"], 1.467071, 1e-5);
  const Outcome resumed = lockstep({"train", "run/config.json", "--output", "run"});
  EXPECT_THAT(resumed.err, AllOf(HasSubstr("resuming from step 20"), Not(HasSubstr("warning"))));
  EXPECT_NEAR(resumed.result()["eval"]["loss"], 1.451412, 1e-4);
}

}  // namespace
}  // namespace lockstep::test
