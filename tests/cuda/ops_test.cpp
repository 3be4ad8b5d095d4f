#include "cuda/simulation.h"

namespace lockstep::test {
namespace {

/// A case whose engines are all rejected runs on our own kernel, and would pass without testing the library.
void expect_pass_with_no_engine_rejected(const testing::AssertionResult& result) {
  EXPECT_TRUE(result);
  EXPECT_THAT(result.message(), Not(testing::AnyOf(HasSubstr("no engine"), HasSubstr("wrong results"))));
}

class SanitizedOps : public Simulation, public testing::WithParamInterface<std::tuple<std::string, std::string>> {};

TEST_P(SanitizedOps, MatchTheReference) {
  const auto& [precision, order] = GetParam();
  module = "sanitized";
  expect_pass_with_no_engine_rejected(ops_pass("", precision, {"GPUSIM_THREAD_ORDER=" + order}));
}

INSTANTIATE_TEST_SUITE_P(Cuda, SanitizedOps,
                         testing::Values(std::tuple{"f32", "forward"}, std::tuple{"f32", "shuffled"},
                                         std::tuple{"f16", "reversed"}, std::tuple{"bf16", "shuffled"}),
                         [](const auto& info) { return std::get<0>(info.param) + "_" + std::get<1>(info.param); });

using CudaOps = Simulation;

TEST_F(CudaOps, AttentionMatchesTheReferenceWithinAmperesLimits) {
  expect_pass_with_no_engine_rejected(ops_pass("attention/", "bf16", {"GPUSIM_COMPUTE_CAPABILITY=80"}));
}

}  // namespace
}  // namespace lockstep::test
