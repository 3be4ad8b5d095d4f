// Training on users' images.

#include "support/images.h"

#include "e2e/program.h"

namespace lockstep::test {
namespace {

namespace fs = std::filesystem;

class Photos : public Program {
 protected:
  Photos() {
    write_image_folder(scratch, "set", pictures(8));
    scratch.write("photos.json", R"({
      "model": {"type": "resnet", "depth": 8},
      "data": {"type": "image_folder", "train": "set", "image_size": 8},
      "train": {"steps": 6, "batch_size": 10, "micro_batch_size": 3, "reproducible": true, "precision": "f32"}
    })");
  }

  static Words job(const std::string& folder) { return {"train", "photos.json", "--threads", "1", "--output", folder}; }
  std::string weights(const std::string& folder) const {
    return read_file(newest_checkpoint(folder) / "model.safetensors");
  }

  Words job_on_a_shard() const {
    scratch.write("0.tar", tar_bytes(webdataset_members(pictures(8))));
    return job("run") + set({"data.type=tar", "data.train=0.tar", "train.steps=120"});
  }

  /// A wrapper under which a thread's 150th read of that shard meets this `fault`. Starting takes fewer.
  std::string faulty_disk(const std::string& fault) const {
    return "strace -f -o /dev/null -P " + (scratch / "0.tar").string() + " -e inject=pread64:when=150:" + fault;
  }
};

TEST_F(Photos, EveryFormatGivesTheSameBytesThroughResumesOnOtherRanksAndWorkers) {
  std::vector<Picture> all = pictures(8);
  all[9].bytes.resize(90);
  write_image_folder(scratch, "set", all);
  scratch.write("0.tar", tar_bytes(webdataset_members(all)));
  scratch.write("0.tfrecord", tfrecord_bytes(all));
  const Words all_train = set({"data.eval_fraction=0"});
  EXPECT_EQ(lockstep(job("plain") + all_train).result()["damaged_samples"], 1);

  for (const auto& [type, path] : {std::pair{"image_folder", "set"}, {"tar", "0.tar"}, {"tfrecord", "0.tfrecord"}}) {
    const Words run =
        job(type) + all_train + set({std::string("data.type=") + type, std::string("data.train=") + path});
    const Outcome first = lockstep(run + Words{"--stop-after", "4"}, 3);
    EXPECT_EQ(first.result()["damaged_samples"], 1);
    EXPECT_THAT(first.err, testing::ContainsRegex(std::string("warning: skipping .*") + path + ".*cut short"));
    EXPECT_EQ(first.err.find("skipping"), first.err.rfind("skipping"));
    EXPECT_EQ(first.err.find("indexed in"), first.err.rfind("indexed in"));
    lockstep(run + set({"data.workers=3"})).result();
    EXPECT_TRUE(weights(type) == weights("plain")) << type;
  }
  lockstep(job("unaugmented") + all_train + set({"data.augment=none"})).result();
  EXPECT_FALSE(weights("unaugmented") == weights("plain"));
}

TEST_F(Photos, TooManyDamagedFilesEndTheRunWithItsStepsSaved) {
  for (const char* name : {"set/ant/000.png", "set/ant/001.png", "set/cat/002.png"}) scratch.write(name, "<html>");
  const Words all_train = set({"data.eval_fraction=0"});
  EXPECT_THAT(lockstep(job("run") + all_train + set({"data.max_damaged=2"}), 2).error(),
              AllOf(HasSubstr("3 images could not be used"), HasSubstr("data.max_damaged is 2")));
  const Outcome resumed = lockstep(job("run") + all_train + set({"data.max_damaged=3"}));
  EXPECT_EQ(resumed.result()["status"], "completed");
  EXPECT_THAT(resumed.err, HasSubstr("resuming from step"));
  lockstep(job("unbroken") + all_train).result();
  EXPECT_TRUE(weights("run") == weights("unbroken"));
}

TEST_F(Photos, AnImageThatIsAddedOrRewrittenIsAChangeToTheRun) {
  lockstep(job("run") + Words{"--stop-after", "1"}).result();
  scratch.write("set/ant/000.png", png_bytes(30, 30, 0));
  EXPECT_THAT(lockstep(job("run")).error(), HasSubstr("the files under `data`"));
}

TEST_F(Photos, AHostWithOtherFilesIsRefusedByName) {
  if (run({"unshare", "--mount", "mount", "--bind", "set", "set"}).status != 0) GTEST_SKIP() << "mounting needs root";
  scratch.write("mount.sh", R"(mount --bind mount.sh 0.tar; exec "$@")");
  EXPECT_THAT(run_unequal(1, "unshare --mount sh mount.sh", job_on_a_shard()).error(),
              AllOf(HasSubstr("rank 1 ("), HasSubstr("0.tar"), HasSubstr("every host")));
}

TEST_F(Photos, AReadThatFailsOrNeverReturnsOnOneRankEndsTheJobInThatRanksName) {
  if (!can_trace()) GTEST_SKIP() << "strace may not trace here";
  EXPECT_THAT(run_unequal(1, faulty_disk("error=EIO"), job_on_a_shard()).error(1),
              AllOf(HasSubstr("rank 1 ("), HasSubstr("0.tar: Input/output error")));
  EXPECT_THAT(
      run_unequal(1, faulty_disk("delay_enter=1000s"), job_on_a_shard() + set({"train.timeout_seconds=2"})).error(1),
      testing::ContainsRegex(R"(rank 1 \(.+\) has made no progress .* while reading data)"));
}

TEST_F(Photos, ABatchOrAnEvaluationOfDamagedImagesAloneIsNoDivergence) {
  for (const char* name : {"two/ant/a.png", "two/bee/a.png"}) scratch.write(name, "");
  const Words hopeless = set({"data.train=two", "data.max_damaged=9", "train.steps=1"});
  EXPECT_THAT(lockstep(job("run") + hopeless).err, AllOf(HasSubstr("has no sample"), HasSubstr("completed")));
  EXPECT_THAT(lockstep(job("other") + set({"data.eval=two"})).error(), HasSubstr("no evaluation sample could be read"));
  EXPECT_EQ(newest_checkpoint("other").filename(), "step-00000006");
}

TEST_F(Photos, BenchTimesTheLoaderAlone) {
  const Json result = lockstep({"bench", "photos.json", "--data-only", "--set", "data.workers=2"}).result();
  EXPECT_GT(result["samples_per_second"], 0);
  EXPECT_EQ(result["extras"]["workers"], 2);
}

TEST_F(Photos, TheImageNetConfigFollowsItsRecipe) {
  for (const char* split : {"train", "val"}) fs::create_directory_symlink("set", scratch / split);
  const Json plan = run(Words{"env", "IMAGENET=.", "HOME=.", program(), "plan", config("resnet50_imagenet"), "--json",
                              "--gpu", "h100", "--ranks", "8"} +
                        set({"model.classes=1000"}))
                        .result();
  EXPECT_EQ(plan["parameters"], 25'557'032);
  EXPECT_EQ(plan["micro_batch_size"], 128);
}

}  // namespace
}  // namespace lockstep::test
