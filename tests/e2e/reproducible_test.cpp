#include "e2e/program.h"

namespace lockstep::test {
namespace {

class Reproducible : public Program {
 protected:
  /// Five micro-batches, of which the last is short.
  static Words job(const std::string& name, const std::string& folder) {
    return Words{"train", config(name), "--output", folder} +
           set({"train.reproducible=true", "train.batch_size=18", "train.micro_batch_size=4", "train.steps=8",
                "optimizer.clip_norm=0.5"});
  }

  std::string state_of(const std::string& folder) const {
    return read_file(newest_checkpoint(folder) / "model.safetensors") +
           read_file(newest_checkpoint(folder) / "optimizer.safetensors");
  }

  void expect_the_same_bytes(const std::string& name) {
    for (const std::string precision : {"f32", "bf16"}) {
      const Words flags{"--precision", precision};
      for (const int ranks : {1, 2, 3, 4}) {
        const std::string folder = precision + std::to_string(ranks);
        const Outcome outcome = lockstep(job(name, folder) + flags + Words{"--threads", "1"}, ranks);
        outcome.result();
        EXPECT_THAT(outcome.err, Not(HasSubstr("runs on")));
        EXPECT_TRUE(state_of(folder) == state_of(precision + "1")) << folder;
      }
      const Words sharded = set({"train.shard_optimizer=true"}) + Words{"--threads", "1"};
      lockstep(job(name, precision + "sharded") + flags + sharded, 3).result();
      EXPECT_TRUE(state_of(precision + "sharded") == state_of(precision + "1")) << precision;
      // Only the first launch is told its threads.
      lockstep(job(name, precision) + flags + Words{"--stop-after", "2", "--threads", "1"}, 3).result();
      EXPECT_THAT(lockstep(job(name, precision) + flags + Words{"--stop-after", "5"}, 1).err,
                  AllOf(HasSubstr("1 thread)"), Not(HasSubstr("warning"))));
      lockstep(job(name, precision) + flags, 4).result();
      EXPECT_TRUE(state_of(precision) == state_of(precision + "1")) << precision;
    }
  }
};

TEST_F(Reproducible, AResNetWithClippingHasTheSameBytesOnAnyRanks) { expect_the_same_bytes("smoke_resnet"); }

TEST_F(Reproducible, AGptWithDropoutHasTheSameBytesOnAnyRanks) { expect_the_same_bytes("smoke_transformer"); }

TEST_F(Reproducible, TrainsAsFloatSumsDoWhoseBytesDependOnTheRanks) {
  const Words f32{"--precision", "f32", "--threads", "1"};
  const double loss = lockstep(job("smoke_transformer", "fixed") + f32).result()["eval"]["loss"];
  for (const int ranks : {1, 3}) {
    const Words plain = job("smoke_transformer", std::to_string(ranks)) + f32 + set({"train.reproducible=false"});
    EXPECT_NEAR(lockstep(plain, ranks).result()["eval"]["loss"], loss, 1e-5);
  }
  EXPECT_FALSE(state_of("1") == state_of("3"));
}

TEST_F(Reproducible, NeedsAMicroBatchNoticesDivergenceAndSaysWhenThePlatformDiffers) {
  const Words run = job("smoke_resnet", "run");
  EXPECT_THAT(lockstep(run + set({"train.micro_batch_size=auto"})).error(), HasSubstr("train.micro_batch_size"));
  EXPECT_THAT(lockstep(run + set({"optimizer.learning_rate=1e9", "optimizer.clip_norm=0"}), 2).error(1),
              HasSubstr("diverged"));
  lockstep(run + Words{"--fresh", "--stop-after", "1", "--threads", "1"}).result();
  EXPECT_THAT(lockstep(run + Words{"--threads", "2"}).err, HasSubstr("the bits may differ"));
}

TEST_F(Reproducible, SaysWhenTheRanksOfOneJobDifferInPlatform) {
  const Outcome mixed =
      run_unequal(1, "env ONEDNN_MAX_CPU_ISA=SSE41", job("smoke_resnet", "run") + set({"train.steps=1"}));
  EXPECT_EQ(mixed.result()["status"], "completed");
  if (mixed.err.find("cpu (avx") == std::string::npos) GTEST_SKIP() << "this CPU has nothing above SSE 4.1";
  EXPECT_THAT(mixed.err,
              testing::ContainsRegex(R"(warning: rank 1 \(.+\) runs on cpu .* and rank 0 \(.+\) on cpu \(avx)"));
}

}  // namespace
}  // namespace lockstep::test
