#include "cuda/simulation.h"

namespace lockstep::test {
namespace {

class CudaDevices : public Simulation {
 protected:
  static Words one_step(const std::string& device) {
    return resnet_job() + set({"train.steps=1", "output_dir=null", "cuda.autotune=false"}) + Words{"--device", device};
  }
};

TEST_F(CudaDevices, TwoRanksOnOneCardAreRefusedByNameUnlessTheirHostIdsDiffer) {
  const Words one_card{"GPUSIM_DEVICES=1"};
  EXPECT_THAT(run_on_two_ranks(one_step("cuda"), one_card).error(),
              testing::ContainsRegex(R"(rank 1 \(.+\) would share card 0 \(simulated device\) with rank 0)"));
  EXPECT_THAT(run_on_two_ranks(one_step("cuda"), {"CUDA_VISIBLE_DEVICES=1", "NCCL_HOSTID=a"}).error(),
              HasSubstr("would share card"));
  const Outcome apart =
      run_ranks({one_card + Words{"NCCL_HOSTID=a"}, one_card + Words{"NCCL_HOSTID=b"}}, one_step("cuda"));
  EXPECT_EQ(apart.result()["ranks"], 2);
}

TEST_F(CudaDevices, EachRankMaySeeOnlyItsOwnCard) {
  EXPECT_EQ(run_ranks({{"CUDA_VISIBLE_DEVICES=1"}, {"CUDA_VISIBLE_DEVICES=0"}}, one_step("cuda")).result()["ranks"], 2);
}

TEST_F(CudaDevices, CardsThatNoRankUsesAreWarnedOf) {
  EXPECT_THAT(run_on_two_ranks(one_step("cuda"), {"GPUSIM_DEVICES=8"}).err,
              testing::ContainsRegex("warning: no rank uses 6 of the 8 cards on .*; start a rank for each card"));
  EXPECT_THAT(
      run_on_two_ranks(one_step("cuda"), {"GPUSIM_DEVICES=8", "CUDA_VISIBLE_DEVICES=3,5", "SLURM_JOB_ID=1"}).err,
      Not(HasSubstr("no rank uses")));
}

TEST_F(CudaDevices, CardsThatSlurmHidesFromTheirNeighboursAreWarnedOf) {
  const Outcome outcome = run_ranks(
      {{"CUDA_VISIBLE_DEVICES=0", "SLURM_JOB_ID=1"}, {"CUDA_VISIBLE_DEVICES=1", "SLURM_JOB_ID=1"}}, one_step("cuda"));
  EXPECT_EQ(outcome.result()["ranks"], 2);
  EXPECT_THAT(outcome.err, testing::ContainsRegex("warning: Slurm hides .* --gpus-per-node .* --gpu-bind=none"));
}

TEST_F(CudaDevices, NcclHasItsBuffersBeforeTheFreeMemoryIsMeasured) {
  const Words small_card{"GPUSIM_MEMORY_MIB=1024", "GPUSIM_NCCL_BUFFER_MIB=544", "NCCL_RUNTIME_CONNECT=1"};
  EXPECT_THAT(run_on_two_ranks(one_step("cuda"), small_card).error(),
              testing::ContainsRegex("but 4[78][0-9.]+ MiB is free"));
  // The stand-in cannot allocate inside a capture.
  EXPECT_EQ(run_on_two_ranks(one_step("cuda"), {"GPUSIM_NCCL_BUFFER_MIB=544"}).result()["step"], 1);
}

TEST_F(CudaDevices, DeterministicKeepsNcclFromSummingInASwitch) {
  const auto weights = [&](const std::string& deterministic, const std::string& folder) {
    const Words job =
        transformer_job() + set({"model.layers=1", "cuda.autotune=false", "cuda.deterministic=" + deterministic});
    const Outcome outcome = train(job, "cuda", folder, {"GPUSIM_NCCL_SWITCH=1", "NCCL_NVLS_ENABLE=1"});
    EXPECT_EQ(outcome.err.find("warning: NCCL_NVLS_ENABLE=1 is ignored") != std::string::npos, deterministic == "true");
    return read_file(newest_checkpoint(folder) / "model.safetensors");
  };
  const std::string repeated = weights("true", "first");
  EXPECT_TRUE(weights("true", "second") == repeated);
  EXPECT_FALSE(weights("false", "free") == repeated);
}

TEST_F(CudaDevices, AutoStartsARankOnEachCardOrSaysWhyItTakesTheCpu) {
  const Outcome with_cards = run(rank() + one_step("auto"));
  EXPECT_EQ(with_cards.result()["ranks"], 2);
  EXPECT_THAT(with_cards.err, HasSubstr("device: cuda (2 usable cards found)"));

  const Outcome hidden = run(rank({"CUDA_VISIBLE_DEVICES="}) + one_step("auto"));
  EXPECT_EQ(hidden.result()["device"], "cpu");
  EXPECT_THAT(hidden.err, HasSubstr("device: cpu (CUDA_VISIBLE_DEVICES hides every card)"));
}

TEST_F(CudaDevices, AutoRefusesRanksThatWouldChooseDifferently) {
  EXPECT_THAT(run_ranks({{}, {"CUDA_VISIBLE_DEVICES="}}, one_step("auto")).error(),
              AllOf(HasSubstr("rank 1"), HasSubstr("would use cpu"), HasSubstr("--device cpu")));
}

TEST_F(CudaDevices, ACardThatCannotDoTheJobIsRefused) {
  EXPECT_THAT(run(rank({"GPUSIM_COMPUTE_CAPABILITY=61"}) + one_step("auto")).error(),
              AllOf(HasSubstr("present but unusable"), HasSubstr("sm_61")));
  EXPECT_THAT(run(rank({"GPUSIM_DEVICES=1", "GPUSIM_COMPUTE_CAPABILITY=75"}) + resnet_job("bf16")).error(),
              HasSubstr("has no bf16 arithmetic"));
  EXPECT_THAT(run(rank({"GPUSIM_DEVICES=0"}) + one_step("cuda")).error(), HasSubstr("shows no card"));
  EXPECT_THAT(run(rank({"GPUSIM_DEVICES=1", "GPUSIM_MEMORY_MIB=64"}) + one_step("cuda")).error(), HasSubstr("memory"));
}

TEST_F(CudaDevices, APeerThatNeverArrivesEndsTheJobAtTheDeadline) {
  for (const char* mode : {"cuda.graphs=true", "cuda.graphs=false"}) {
    prove_kernels(one_step("cuda") + set({mode}));
    const Outcome outcome =
        run_on_two_ranks(one_step("cuda") + set({"train.timeout_seconds=2", mode}), {"GPUSIM_NCCL_FROZEN_RANK=1"});
    EXPECT_EQ(outcome.status, 1) << outcome.err;
    EXPECT_THAT(outcome.err, testing::ContainsRegex(R"(error: step 1: rank 1 .* 2 s \(train.timeout_seconds\))"))
        << mode;
  }
}

TEST_F(CudaDevices, AKernelThatHangsIsBlamedOnItsRankAndNotOnThoseThatWait) {
  const Words job = transformer_job() + set({"train.timeout_seconds=3", "output_dir=null"}) + Words{"--device", "cuda"};
  prove_kernels(job);
  for (const int culprit : {0, 1}) {
    std::vector<Words> environments(2);
    environments[culprit] = {"GPUSIM_HANGING_GRAPH=3"};
    EXPECT_THAT(
        run_ranks(environments, job).error(1),
        testing::ContainsRegex("step 1: rank " + std::to_string(culprit) + " .* no progress .* while training"));
  }
}

// The default deadline is later than the one at which a test gives up.
TEST_F(CudaDevices, AnAsynchronousErrorOfNcclEndsTheJobAtOnce) {
  EXPECT_THAT(run_on_two_ranks(one_step("cuda"), {"GPUSIM_NCCL_FAILING_RANK=1"}).error(1),
              AllOf(HasSubstr("rank 1"), HasSubstr("NCCL failed"), HasSubstr("remote process exited")));
}

TEST_F(CudaDevices, DoctorReportsAndTestsTheCards) {
  const Outcome outcome = run_on_two_ranks({"doctor", "--device", "cuda", "--precision", "f32"});
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  for (const char* part : {"cuDNN", "cuBLAS", "NCCL", "card 1: simulated device, sm_90", "of ops in f32 agree",
                           "ok      3 steps of a resnet", "ok      3 steps of a gpt",
                           "ok      an all-reduce of 64.00 MiB in f32", "ok      an all-reduce of 4.00 MiB in i64",
                           "ok      a reduce-scatter of 4.00 MiB in bf16", "ok      an all-gather"}) {
    EXPECT_THAT(outcome.out, HasSubstr(part));
  }
}

}  // namespace
}  // namespace lockstep::test
