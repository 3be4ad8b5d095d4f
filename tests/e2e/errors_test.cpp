#include "e2e/program.h"

namespace lockstep::test {
namespace {

class Errors : public Program {
 protected:
  /// One message, the same alone and on three ranks.
  void expect_refusal(const Words& arguments, const std::string& naming) const {
    const std::string alone = lockstep(arguments).error();
    EXPECT_THAT(alone, HasSubstr(naming));
    EXPECT_EQ(run(mpirun() + Words{"-np", "3", program()} + arguments).error(), alone);
  }

  const Words smoke{"train", config("smoke_resnet")};
};

TEST_F(Errors, AWrongCommandLineOrConfig) {
  expect_refusal({"trian"}, "trian");
  expect_refusal(smoke + Words{"--threads", "0"}, "--threads");
  expect_refusal(smoke + Words{"--device", "cuda"}, "--device cuda");
  expect_refusal({"train", "missing.json"}, "missing.json");
  expect_refusal(smoke + set({"optimizer.lerning_rate=1"}), "optimizer.lerning_rate");
  expect_refusal({"eval", "nowhere"}, "nowhere");
  expect_refusal(smoke + Words{"--output", ""}, "output_dir");
  EXPECT_THAT(lockstep(smoke + Words{"--hostfile", "hosts.txt"}, 2).error(), HasSubstr("hosts.txt"));
  EXPECT_THAT(run(mpirun() + Words{"-np", "2", program()} + smoke + Words{"--ranks", "3"}).error(),
              HasSubstr("--ranks is 3"));
  EXPECT_THAT(names_in(scratch.path()), ElementsAre());
}

TEST_F(Errors, AMissingOrTruncatedDataFile) {
  const Words idx = smoke + set({R"(data={"type": "idx", "path": "set"})"});
  write_idx_data(scratch, "set", 50, 5, ".gz");
  std::filesystem::resize_file(scratch / "set/t10k-images-idx3-ubyte.gz", 60);
  expect_refusal(idx, "set/t10k-images-idx3-ubyte.gz");
  std::filesystem::remove(scratch / "set/train-labels-idx1-ubyte.gz");
  expect_refusal(idx, "set/train-labels-idx1-ubyte");
  expect_refusal(Words{"train", config("text_bytes")} + set({"data.train=book.txt"}), "book.txt");
  EXPECT_THAT(names_in(scratch.path()), ElementsAre("set"));
}

TEST_F(Errors, AnUnwritableOutputFolder) {
  scratch.write("file", "in the way");
  for (const char* folder : {"file", "file/run", "/proc/lockstep"}) {
    expect_refusal(smoke + Words{"--output", folder}, folder);
  }
}

TEST_F(Errors, AJobThatCannotFitIsRefusedBeforeItAllocates) {
  const Words gpt2{"train", config("gpt2_fake"), "--output", "run"};
  EXPECT_THAT(lockstep(gpt2 + set({"train.batch_size=100000", "train.micro_batch_size=100000"}), 2).error(),
              AllOf(HasSubstr("memory"), HasSubstr("TiB"), HasSubstr("train.micro_batch_size")));
  EXPECT_THAT(lockstep(gpt2 + set({"model.width=98304", "model.layers=96"})).error(),
              AllOf(HasSubstr("memory"), HasSubstr("smaller model")));
  EXPECT_THAT(
      lockstep(smoke + set({"train.batch_size=2e9", "train.micro_batch_size=2e9", "data.image_size=224"})).error(),
      HasSubstr("memory"));
  EXPECT_THAT(names_in(scratch.path()), ElementsAre());
}

TEST_F(Errors, DataThatOneRankLacksOrSeesDifferentlyNamesThatRank) {
  // /proc/self/cwd gives each rank its own file under one path, like a host's local disk.
  const Words arguments =
      Words{"train", config("text_bytes")} + set({"data.train=/proc/self/cwd/book.txt", "output_dir=null"});
  scratch.write("book.txt", std::string(5000, 'a'));
  std::filesystem::create_directory(scratch / "other");
  const std::string elsewhere = "env --chdir other";
  EXPECT_THAT(run_unequal(1, elsewhere, arguments).error(),
              AllOf(HasSubstr("rank 1 ("), HasSubstr("book.txt"), Not(HasSubstr("rank 0"))));
  scratch.write("other/book.txt", std::string(9000, 'a'));
  EXPECT_THAT(run_unequal(1, elsewhere, arguments).error(), AllOf(HasSubstr("rank 1 ("), HasSubstr("differ")));
}

TEST_F(Errors, OnlyRank0NeedsTheConfigAndTheCheckpoint) {
  scratch.write("run.json", read_file(config("smoke_resnet")));
  const Words arguments{"train", "run.json", "--output", "/proc/self/cwd/run", "--stop-after"};
  const std::string elsewhere = "env --chdir /";
  EXPECT_EQ(run_unequal(1, elsewhere, arguments + Words{"2"}).result()["step"], 2);
  EXPECT_THAT(run_unequal(1, elsewhere, arguments + Words{"4"}).err,
              AllOf(HasSubstr("resuming from step 2"), HasSubstr("stopped at step 4")));
}

TEST_F(Errors, AFailedSaveEndsAllRanksAndKeepsTheCheckpointBefore) {
  const Words arguments = smoke + Words{"--output", "run"} + set({"checkpoint.every_steps=5"});
  lockstep(arguments + Words{"--stop-after", "5"}).result();
  EXPECT_THAT(run_unequal(0, "prlimit --fsize=100000", arguments).error(1),
              AllOf(HasSubstr("step-00000010"), HasSubstr("File too large")));
  EXPECT_THAT(names_in(scratch / "run/checkpoints"), ElementsAre("step-00000005"));
  EXPECT_EQ(Json::parse(read_file(scratch / "run/summary.json"))["status"], "failed");
  EXPECT_EQ(lockstep(arguments).result()["status"], "completed");
}

TEST_F(Errors, DivergenceEndsTheRunAndIsNotSaved) {
  const Words arguments = smoke + Words{"--output", "run"} + set({"optimizer.learning_rate=1e9"});
  EXPECT_THAT(lockstep(arguments, 2).error(1),
              AllOf(HasSubstr("diverged"), testing::ContainsRegex(R"(first in st[a-z0-9.]+ \([a-z_]+\))"),
                    HasSubstr("optimizer.learning_rate")));
  EXPECT_THAT(names_in(scratch / "run/checkpoints"), ElementsAre());

  // Skipped steps are not saved, so the first checkpoint outlives them.
  lockstep(arguments + set({"checkpoint.every_steps=1", "checkpoint.keep=4"})).error(1);
  EXPECT_EQ(names_in(scratch / "run/checkpoints").front(), "step-00000001");
  // Here every step is finite, but the model that they leave is not.
  EXPECT_THAT(lockstep(arguments + set({"train.steps=2"}) + Words{"--fresh"}).error(1), HasSubstr("evaluation loss"));
}

}  // namespace
}  // namespace lockstep::test
