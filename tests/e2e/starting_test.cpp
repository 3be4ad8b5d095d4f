// A new user's first steps: installing, and a first config.

#include "e2e/program.h"
#include "support/images.h"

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
  EXPECT_THAT(run({"moved/bin/fetch-model", "--help"}).out, HasSubstr("fetch-model NAME"));
  scratch.write("val/a.JPEG", "");
  scratch.write("labels.txt", "a.JPEG n01440764\n");
  EXPECT_EQ(run({"moved/bin/sort-imagenet", "val", "labels.txt"}).status, 0);
  EXPECT_TRUE(std::filesystem::exists(scratch / "val/n01440764/a.JPEG"));
}

TEST_F(Starting, InitWritesAConfigForTheUsersOwnData) {
  write_image_folder(scratch, "my \"photos\" {1}", pictures(3));
  write_idx_data(scratch, "digits", 8, 4);
  write_image_folder(scratch, "set", pictures(2));
  scratch.write("table.csv", "image,label\nset/ant/000.png,a\nset/ant/001.png,a\nset/bee/000.png,b\n");
  scratch.write("books/a/one.txt", std::string(9000, 'a'));
  for (const auto& [path, type] : {std::pair{"my \"photos\" {1}", "image_folder"},
                                   {"digits", "idx"},
                                   {"table.csv", "image_table"},
                                   {"books", "text"}}) {
    lockstep({"init", type, "--data", path}).result();
    const Json summary =
        lockstep(Words{"train", type + std::string(".json")} + set({"train.steps=1", "train.batch_size=2"})).result();
    EXPECT_EQ(summary["best"]["step"], 1);
    EXPECT_EQ(Json::parse(read_file(scratch / "runs" / type / "config.json"))["data"]["type"], type);
  }
  EXPECT_THAT(lockstep({"init", "none", "--data", "no/such"}).error(), HasSubstr("there is no file or folder"));
  EXPECT_EQ(lockstep({"init", "plain"}).result()["example"], "fashion_mnist");
}

TEST_F(Starting, InitWritesAConfigThatTrainsAndOverwritesNone) {
  EXPECT_EQ(lockstep({"init", "mine", "--example", "smoke_resnet"}).result()["output"], "mine.json");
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
