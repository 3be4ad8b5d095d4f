#include "e2e/program.h"

namespace lockstep::test {
namespace {

/// A checkpoint of this job takes about 620 KiB.
class DiskSpace : public Program {
 protected:
  void SetUp() override {
    std::filesystem::create_directory(scratch / "disk");
    if (const Outcome probe = on_disk_of(4, "true"); probe.status != 0) {
      GTEST_SKIP() << "mounting a small disk needs root: " << probe.err;
    }
  }

  /// In `script`, "$@" trains for a step into disk/run, and keeps two checkpoints.
  Outcome on_disk_of(int kibibytes, const std::string& script) const {
    const std::string mount = "mount -t tmpfs -o size=" + std::to_string(kibibytes) + "k small disk; ";
    return run(Words{"unshare", "--mount", "sh", "-ec", mount + script, "sh"} +
               Words{program(), "train", config("smoke_resnet"), "--output", "disk/run", "--threads", "1"} +
               set({"data.image_size=6", "train.steps=1", "checkpoint.keep=2"}));
  }
};

TEST_F(DiskSpace, NoRoomForOneCheckpointIsRefusedAndNoneForAllIsWarnedOf) {
  EXPECT_THAT(on_disk_of(500, R"("$@")").error(), AllOf(HasSubstr("has 500"), HasSubstr("a checkpoint takes")));
  const Outcome tight = on_disk_of(1500, R"("$@")");
  EXPECT_EQ(tight.result()["status"], "completed");
  EXPECT_THAT(tight.err, HasSubstr("too little for 3 more checkpoints"));
}

TEST_F(DiskSpace, ARunsOwnCheckpointsMakeRoomAndThoseThatAreSetAsideDoNot) {
  EXPECT_THAT(on_disk_of(2200, R"("$@"; "$@" --set train.steps=2)").err,
              AllOf(HasSubstr("resuming from step 1"), Not(HasSubstr("too little for"))));
  EXPECT_THAT(on_disk_of(2200, R"("$@"; "$@" --fresh)").err, HasSubstr("too little for 3 more checkpoints"));
}

TEST_F(DiskSpace, WhatAKilledSaveHasLeftDoesNotBarTheResume) {
  const Outcome outcome = on_disk_of(1500, R"("$@" >/dev/null
    cp -r disk/run/checkpoints/step-00000001 disk/run/checkpoints/.lockstep-tmp-step-00000002-0
    "$@" --set train.steps=2)");
  EXPECT_EQ(outcome.result()["step"], 2);
}

}  // namespace
}  // namespace lockstep::test
