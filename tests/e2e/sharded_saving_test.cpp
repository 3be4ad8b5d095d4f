// A fault at each call of a save in which two ranks write.

#include <algorithm>
#include <thread>

#include "e2e/small_run.h"

namespace lockstep::test {
namespace {

namespace fs = std::filesystem;

class ShardedSaving : public SmallRun {
 protected:
  void SetUp() override {
    lockstep(until(1, "at-step-1")).result();
    lockstep(until(3, "unbroken")).result();
  }

  /// The table of tokens and the head have two shares each.
  static Words until(int step, const std::string& folder = "run", const Words& settings = {}) {
    return job(Words{R"(model={"type": "llama", "layers": 1, "heads": 1, "width": 16, "context": 4})",
                     "model.tie_embeddings=false", "data.vocabulary=300", "data.eval_samples=0",
                     R"(optimizer={"type": "sgd", "momentum": 0})", "train.reproducible=true",
                     "train.micro_batch_size=4", "train.shard_weights=true"} +
                   settings,
               folder) +
           Words{"--stop-after", std::to_string(step)};
  }

  /// Disturbs each call of the rank in turn, until the save has no more. Returns how many there were.
  int disturb_each_call(int rank, bool kills, const Words& settings = {}) const {
    for (int call = 1;; ++call) {
      SCOPED_TRACE("call " + std::to_string(call) + " of rank " + std::to_string(rank));
      fs::remove_all(scratch / "run");
      fs::copy(scratch / "at-step-1", scratch / "run", fs::copy_options::recursive);
      const std::string fault = "env LD_PRELOAD=" LOCKSTEP_FAIL_IN_SAVE " FAIL_CALL=" + std::to_string(call);
      const Outcome outcome = run_unequal(rank, fault + (kills ? " FAIL_BY_KILL=1" : ""), until(2, "run", settings));
      if (outcome.status == 0) return call - 1;
      if (!kills) {
        EXPECT_THAT(outcome.error(1), AllOf(HasSubstr("cannot save"), HasSubstr("No space left on device")));
        // The disk has room again for the rescue save.
        EXPECT_THAT(names_in(scratch / "run/checkpoints"), testing::ElementsAre("step-00000001", "step-00000002"));
      }
      EXPECT_THAT(lockstep(until(3)).err,
                  AllOf(HasSubstr(kills ? "resuming from step 1" : "resuming from step 2"), Not(HasSubstr("warning"))));
      EXPECT_EQ(state("run"), state("unbroken"));
      EXPECT_THAT(names_in(scratch / "run/checkpoints"), testing::Each(testing::StartsWith("step-")));
    }
  }
};

TEST_F(ShardedSaving, AKillAtAnyCallOfAnyRankLosesNothing) {
  EXPECT_GT(disturb_each_call(0, /*kills=*/true), 15);
  EXPECT_EQ(disturb_each_call(1, /*kills=*/true), 4);  // Two shares, and two files to sync.
}

TEST_F(ShardedSaving, AFullDiskAtAnyCallOfAnyRankIsReportedAndLosesNothing) {
  EXPECT_GT(disturb_each_call(0, /*kills=*/false), 15);
  EXPECT_EQ(disturb_each_call(1, /*kills=*/false), 4);
  EXPECT_EQ(disturb_each_call(1, /*kills=*/false, {"checkpoint.async=true"}), 4);
}

TEST_F(ShardedSaving, InTheBackgroundFollowsARunFolderThatMoves) {
  // The save of step 1 is pending throughout step 2, which is long.
  const Words settings{"checkpoint.async=true", "checkpoint.every_steps=1", "train.batch_size=8192"};
  Process process = start(on_ranks(2) + until(2, "run", settings));
  process.await("step 1/");
  const auto has_files = [](const fs::path& folder) { return fs::exists(folder / "optimizer.safetensors"); };
  while (is_running(process.id()) &&
         std::ranges::none_of(fs::directory_iterator(scratch / "run/checkpoints"), has_files))
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  fs::rename(scratch / "run", scratch / "moved");
  EXPECT_EQ(process.finish().result()["step"], 2);
  EXPECT_THAT(names_in(scratch / "moved/checkpoints"), testing::ElementsAre("step-00000001", "step-00000002"));
}

}  // namespace
}  // namespace lockstep::test
