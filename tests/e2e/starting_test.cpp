// A new user's first steps: installing, and a first config.

#include "e2e/program.h"

namespace lockstep::test {
namespace {

using Starting = Program;

TEST_F(Starting, AnInstalledTreeCanBeMovedAndTrains) {
  const Path build = Path(program()).parent_path();
  ASSERT_EQ(run({LOCKSTEP_CMAKE, "--install", build, "--prefix", "first"}).status, 0);
  std::filesystem::rename(scratch / "first", scratch / "moved");
  const std::string version = run({"moved/bin/lockstep", "--version"}).out;
  EXPECT_THAT(version, testing::ContainsRegex("commit ([0-9a-f]{12}|unknown).*\nbackends: cpu"));
  EXPECT_EQ(version.find("moved/lib/lockstep/liblockstep_cuda.so") != std::string::npos,
            std::filesystem::exists(build / "liblockstep_cuda.so"));
  const Words train{"moved/bin/lockstep", "train", "moved/share/lockstep/configs/smoke_resnet.json", "--ranks", "2"};
  EXPECT_EQ(run(train + set({"train.steps=2"})).result()["status"], "completed");
}

TEST_F(Starting, InitWritesAConfigThatTrainsAndOverwritesNone) {
  EXPECT_EQ(lockstep({"init", "mine"}).result()["output"], "mine.json");
  EXPECT_EQ(read_file(scratch / "lockstep.schema.json"), lockstep({"schema"}).out);
  EXPECT_EQ(lockstep(Words{"train", "mine.json"} + set({"train.steps=1"})).result()["output_dir"],
            (scratch / "runs/mine").string());
  EXPECT_THAT(lockstep({"init", "mine.json"}).error(), HasSubstr("mine.json exists"));
  EXPECT_EQ(lockstep({"init", "cifar10"}).result()["example"], "cifar10");
  EXPECT_EQ(lockstep({"init", "other", "--example", "LLAMA_small"}).result()["example"], "llama_small");
  EXPECT_THAT(lockstep({"init", "third", "--example", "vgg"}).error(), HasSubstr("smoke_resnet"));
  EXPECT_THAT(lockstep({"init", "no/folder"}).error(), HasSubstr("there is no folder"));
}

}  // namespace
}  // namespace lockstep::test
