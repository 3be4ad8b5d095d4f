// f16 with its loss scale, fp8, and what `plan` says of them and of a step's time.

#include "e2e/small_run.h"

namespace lockstep::test {
namespace {

class Precision : public SmallRun {
 protected:
  Outcome plan(const std::string& card, const Words& more = {}) const {
    return lockstep(Words{"plan", "c.json", "--json", "--gpu", card} + more);
  }
};

TEST_F(Precision, F16FollowsF32AndResumesOnTwoRanksToTheSameBytes) {
  const double expected = lockstep(job({"train.precision=f32", "optimizer.type=muon"}, "f32")).result()["eval"]["loss"];
  const Words f16{"train.precision=f16", "train.shard_weights=true", "optimizer.type=muon"};
  const Json whole = lockstep(job(f16, "whole"), 2).result();
  EXPECT_EQ(whole["precision"], "f16");
  EXPECT_NEAR(whole["eval"]["loss"].get<double>(), expected, 0.002 * expected);
  lockstep(job(f16) + Words{"--stop-after", "7"}, 2).result();
  lockstep(job(f16), 2).result();
  EXPECT_EQ(state("run"), state("whole"));
}

// With two terms in the loss, the first scale overflows.
TEST_F(Precision, ASkipThatLowersTheLossScaleIsNoDivergenceAndTheScaleIsSaved) {
  const Words tiny{"train.precision=f16", "train.batch_size=1", "model.context=2"};
  // A run whose last step is skipped for another reason has diverged.
  const Outcome first = lockstep(job(tiny + Words{"train.steps=1"}) + Words{"--debug"});
  EXPECT_EQ(first.result()["status"], "completed");
  EXPECT_THAT(first.err, Not(HasSubstr("warning")));
  EXPECT_TRUE(metrics("run").front()["gradient_norm"].is_null());
  EXPECT_EQ(metrics("run").front()["loss_scale"], 32768);

  lockstep(job(tiny + Words{"train.steps=2"})).result();
  const Json second = metrics("run").at(2);
  EXPECT_TRUE(second["gradient_norm"].is_number());
  EXPECT_EQ(second["loss_scale"], 32768);
}

// The batch has one sample, so only the first rank's gradient overflows.
TEST_F(Precision, AllRanksSkipWhenOneOverflows) {
  const Words tiny{"train.precision=f16", "train.batch_size=1", "model.context=2", "train.steps=3",
                   "train.shard_optimizer=true"};
  lockstep(job(tiny), 2).result();
  EXPECT_TRUE(metrics("run").front()["gradient_norm"].is_null());
  lockstep(job(tiny, "alone")).result();
  EXPECT_NEAR(metrics("run").back()["loss"].get<double>(), metrics("alone").back()["loss"].get<double>(), 1e-5);
}

TEST_F(Precision, ARunGoesOnFromF32InF16AndBack) {
  const double expected = lockstep(job({"train.precision=f32"}, "whole")).result()["eval"]["loss"];
  lockstep(job({"train.precision=f32"}) + Words{"--stop-after", "7"}).result();
  EXPECT_THAT(lockstep(job({"train.precision=f16"}) + Words{"--stop-after", "14"}).err,
              HasSubstr("resuming from step 7"));
  EXPECT_NEAR(lockstep(job({"train.precision=f32"})).result()["eval"]["loss"].get<double>(), expected,
              0.002 * expected);
}

TEST_F(Precision, ActivationsBeyondF16EndTheRunWithTheRemedy) {
  const Words wild{"train.precision=f16", R"(optimizer={"type": "sgd", "learning_rate": 1e6, "clip_norm": 0})"};
  EXPECT_THAT(lockstep(job(wild)).error(1), AllOf(HasSubstr("diverged"), HasSubstr("--precision f32")));
}

TEST_F(Precision, AutoTrainsInF16BeforeAmpereButGeneratesInF32) {
  EXPECT_EQ(plan("t4").result()["precision"], "f16");
  EXPECT_EQ(plan("v100").result()["precision"], "f16");
  EXPECT_EQ(plan("a100").result()["precision"], "bf16");
  EXPECT_EQ(plan("t4", {"--generate"}).result()["precision"], "f32");
  EXPECT_EQ(plan("t4", set({"model.type=gemma3"})).result()["precision"], "f32");
  const Words reproducible = set({"train.reproducible=true", "train.micro_batch_size=1"});
  EXPECT_EQ(plan("t4", reproducible).result()["precision"], "f32");
  EXPECT_THAT(plan("t4", reproducible + Words{"--precision", "f16"}).error(), HasSubstr("train.reproducible"));
}

TEST_F(Precision, Fp8IsRefusedWhereItCannotRunAndSaysWhereItDoesNothing) {
  const Words fp8 = set({"train.fp8=true", "model.width=64"});
  EXPECT_THAT(plan("a100", fp8).error(), HasSubstr("starts with Ada"));
  EXPECT_THAT(plan("4090", fp8 + Words{"--precision", "f32"}).error(), HasSubstr("train.precision"));
  EXPECT_TRUE(plan("4090", fp8).result()["work"]["bytes_by_op"].contains("fp8_product"));
  EXPECT_THAT(lockstep(job({"train.fp8=true", "train.steps=1"})).err, HasSubstr("no layer's shape suits fp8"));
}

TEST_F(Precision, PlanEstimatesTheTimeAndTakesACalibration) {
  const Json plain = plan("h100").result();
  const double seconds = plain["estimated_step_seconds"];
  EXPECT_NEAR(plain["estimated_run_seconds"].get<double>(), 20 * seconds, 1e-5 * seconds);
  EXPECT_TRUE(plan("24GB").result()["estimated_step_seconds"].is_null());
  EXPECT_THAT(lockstep({"plan", "c.json", "--gpu", "h100"}).out, HasSubstr("estimate from the card's data sheet"));

  scratch.write("calibration.json", R"({"card": "NVIDIA H100 80GB HBM3", "factors": {"linear": 3}})");
  const double of_linear = plain["work"]["estimated_seconds_by_op"]["linear"];
  const Words calibrated{"--calibration", "calibration.json"};
  EXPECT_NEAR(plan("h100", calibrated).result()["estimated_step_seconds"].get<double>(), seconds + 2 * of_linear,
              1e-5 * seconds);
  EXPECT_THAT(plan("a100", calibrated).error(), HasSubstr(R"(measured on "NVIDIA H100 80GB HBM3")"));
  scratch.write("calibration.json", R"({"factors": {"linear": "slow"}})");
  EXPECT_THAT(plan("h100", calibrated).error(), HasSubstr("must be a positive number"));
}

}  // namespace
}  // namespace lockstep::test
