#include "cuda/simulation.h"

namespace lockstep::test {
namespace {

class SanitizedOps : public Simulation, public testing::WithParamInterface<std::tuple<std::string, std::string>> {};

TEST_P(SanitizedOps, MatchTheReference) {
  const auto& [precision, order] = GetParam();
  module = "sanitized";
  EXPECT_TRUE(ops_pass("", precision, {"GPUSIM_THREAD_ORDER=" + order}));
}

INSTANTIATE_TEST_SUITE_P(Cuda, SanitizedOps,
                         testing::Values(std::tuple{"f32", "forward"}, std::tuple{"f32", "shuffled"},
                                         std::tuple{"bf16", "reversed"}, std::tuple{"bf16", "shuffled"}),
                         [](const auto& info) { return std::get<0>(info.param) + "_" + std::get<1>(info.param); });

using CudaOps = Simulation;

TEST_F(CudaOps, AttentionMatchesTheReferenceWithinAmperesLimits) {
  EXPECT_TRUE(ops_pass("attention/", "bf16", {"GPUSIM_COMPUTE_CAPABILITY=80"}));
}

}  // namespace
}  // namespace lockstep::test
