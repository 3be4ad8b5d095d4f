// scripts/gpu-check, on the simulated device.

#include <map>

#include "cuda/simulation.h"
#include "lockstep/selftest/cases.h"

namespace lockstep::test {
namespace {

namespace fs = std::filesystem;

class GpuCheck : public Simulation {
 protected:
  void SetUp() override {
    if (Path(program()) != source_path("build/lockstep")) GTEST_SKIP() << "the script takes the program from build/";
  }

  Outcome check(const Words& arguments, const Words& environment = {}) const {
    return run(Words{"env", "--unset=CUDA_VISIBLE_DEVICES", "GPUSIM_DEVICES=1",
                     "LOCKSTEP_CUDA_MODULE=" + module_path(module)} +
               environment + Words{source_path("scripts/gpu-check"), "--no-build", "--short", "--output", "out"} +
               arguments);
  }

  /// The checks of a stage, by name.
  std::map<std::string, Json> checks_of(const std::string& stage) const {
    std::map<std::string, Json> checks;
    const Json results = Json::parse(read_file(scratch / "out/results.json"));
    for (const Json& check : results["stages"][stage]["checks"]) checks[check["name"]] = check;
    return checks;
  }

  void expect_to_pass(const std::string& stage, std::size_t count, const Words& environment = {}) const {
    const Outcome outcome = check({stage}, environment);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    const auto checks = checks_of(stage);
    EXPECT_EQ(checks.size(), count);
    for (const auto& [name, check] : checks) EXPECT_EQ(check["status"], "passed") << check;
  }
};

TEST_F(GpuCheck, TheUnpackedBundleTrainsOnItsOwnDataToTheCpusLosses) {
  const Outcome packed = check({"--bundle", "bundle.tar.gz"});
  for (const char* lack : {"a bundle carries Open MPI 4", "a bundle carries Debian's"}) {
    if (packed.err.find(lack) != std::string::npos) GTEST_SKIP() << packed.err;
  }
  ASSERT_EQ(packed.status, 0) << packed.err;
  EXPECT_LE(fs::file_size(scratch / "bundle.tar.gz"), 55 << 20);
  ASSERT_EQ(run({"tar", "-xf", "bundle.tar.gz"}).status, 0);

  const Outcome outcome =
      run({"env", "--unset=CUDA_VISIBLE_DEVICES", "--unset=LOCKSTEP_CUDA_MODULE", "GPUSIM_DEVICES=1",
           "lockstep-gpu-check/scripts/gpu-check", "training", "--short", "--output", "out"});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, HasSubstr("1 x simulated device"));
  for (const char* config : {"fashion_mnist", "text_bytes"}) {
    const Json check = checks_of("training")[config];
    EXPECT_EQ(check["status"], "passed") << check;
    EXPECT_THAT(check["detail"].get<std::string>(),
                testing::ContainsRegex("5 losses in bf16 are within .* of the CPU's"));
  }
  EXPECT_THAT(read_file(scratch / "out/commands.log"),
              AllOf(HasSubstr("lockstep-gpu-check/bin/lockstep train"), HasSubstr("2 ranks on 1 host: cuda")));
}

// A suite of its own, which CTest runs alone, because work that is right must end within these short timeouts.
using GpuCheckTimeouts = GpuCheck;

// Only layer norm's kernels take a Normalizer, and only the embedding's an IdIndex. The Transformer uses both.
TEST_F(GpuCheckTimeouts, AFaultInOneFamilyAndAHangInAnotherHideNoOther) {
  const Outcome outcome =
      check({"selftest", "--timeout", "3"}, {"GPUSIM_FAULTING_WORK=Normalizer", "GPUSIM_HANGING_WORK=IdIndex"});
  EXPECT_EQ(outcome.status, 1) << outcome.err;
  auto checks = checks_of("selftest");
  EXPECT_THAT(checks["layer_norm"]["detail"].get<std::string>(), HasSubstr("illegal memory access"));
  EXPECT_THAT(checks["embedding"]["detail"].get<std::string>(), HasSubstr("train.timeout_seconds"));
  EXPECT_EQ(checks["embedding"]["retries"], "also fails without graphs, also fails without autotuning");

  for (const selftest::Case& test_case : selftest::all_cases()) {
    const std::string family = test_case.name.substr(0, test_case.name.find('/'));
    const bool is_planted = family == "layer_norm" || family == "rms_norm" || family == "embedding" ||
                            family == "fusions" || family == "fp8";
    EXPECT_EQ(checks[family]["status"], is_planted ? "failed" : "passed") << checks[family];
  }
}

TEST_F(GpuCheckTimeouts, SaysWhichRetryHelps) {
  const Outcome outcome = check({"bench", "--timeout", "1"}, {"GPUSIM_HANGING_GRAPH=1"});
  EXPECT_EQ(outcome.status, 1) << outcome.err;
  EXPECT_THAT(outcome.out, HasSubstr("| GPT-2 deterministic | failed; passes without graphs |"));
}

TEST_F(GpuCheck, TimesTheLargeModelsOnOneCardAndSharded) { expect_to_pass("bench-large", 8, {"GPUSIM_DEVICES=2"}); }

TEST_F(GpuCheck, TimesEachModeAndCalibratesThePlansEstimate) {
  expect_to_pass("bench", 7, {"GPUSIM_NAME=simulated H100"});
  const Words plan{"plan", config("smoke_transformer"), "--gpu", "h100", "--json"};
  EXPECT_GT(lockstep(plan + Words{"--calibration", "out/calibration.json"}).result()["estimated_step_seconds"],
            lockstep(plan).result()["estimated_step_seconds"]);
}

TEST_F(GpuCheck, EveryKindOfModelMatchesTheCpuRepeatsAndResumes) { expect_to_pass("models", 14); }

TEST_F(GpuCheck, TwoRanksOnOneCardRunEveryCollective) { expect_to_pass("ranks", 8); }

TEST_F(GpuCheck, WeightsShardedOverFourCardsMatchWholeOnesResumeAndAreTimed) {
  expect_to_pass("sharded", 5, {"GPUSIM_DEVICES=4"});
  EXPECT_THAT(checks_of("sharded")["timed"]["detail"].get<std::string>(),
              testing::ContainsRegex("on 4 ranks, sharded: .* ms a step .*; whole: .* ms a step"));
}

// The simulated device is too small to run them.
TEST_F(GpuCheck, ItsLargeJobsHaveTensorsPast2To31Elements) {
  check({"large"}, {"GPUSIM_MEMORY_MIB=81000"});
  for (const char* job : {"transformer", "resnet"}) {
    EXPECT_THAT(checks_of("large")[job]["detail"].get<std::string>(), testing::ContainsRegex("a tensor of 2,[1-9]"));
  }
}

}  // namespace
}  // namespace lockstep::test
