// The attention that is kept from cuDNN for its shapes and its card alone.

#include "backend/cuda/workspaces.h"
#include "support/files.h"

namespace lockstep::cuda {
namespace {

using testing::HasSubstr;

struct AttentionJob {
  int compute_capability = 90;
  int64_t samples = 2;
  int64_t length = 128;
  ops::AttentionOptions attention{.causal = true};
  Options options;
  bool padded = false;

  std::string obstacle() const {
    Types inputs(ops::AttentionGrad::kInputs);
    inputs[ops::AttentionGrad::kQueries] = {DType::kBF16, {samples, length, 3 * 64}};
    if (padded) inputs[ops::AttentionGrad::kLengths] = i32({samples});
    const CardTarget target({"a card", compute_capability}, options);
    return AttentionLayout(Op(ops::AttentionGrad{attention}), inputs, target).obstacle;
  }
};

TEST(AttentionLayout, KeepsKnownFaultsFromCudnnUnlessItIsForced) {
  for (const int card : {80, 89, 90, 100}) EXPECT_EQ(AttentionJob{card}.obstacle(), "") << card;
  EXPECT_EQ((AttentionJob{.length = 197, .attention = {.causal = false}}.obstacle()), "");
  EXPECT_EQ((AttentionJob{.compute_capability = 120, .options = {.deterministic = false}}.obstacle()), "");
  EXPECT_EQ((AttentionJob{100, 2, 128, {.dropout = 0.125F}, {.deterministic = false}}.obstacle()), "");
  EXPECT_EQ((AttentionJob{.length = 192, .attention = {.causal = false}, .padded = true}.obstacle()), "");
  EXPECT_THAT(AttentionJob{.samples = 65536}.obstacle(), HasSubstr("65,535"));

  for (auto [job, fault] : {std::pair{AttentionJob{120}, "not known to repeat"},
                            {{.length = 192, .attention = {.causal = false}}, "NaN for 192 tokens"},
                            {{100, 2, 128, {.dropout = 0.1F}, {.deterministic = false}}, "sixteenths"}}) {
    EXPECT_THAT(job.obstacle(), HasSubstr(fault));
    job.options.attention = Options::Attention::kCudnn;
    EXPECT_EQ(job.obstacle(), "");
  }
}

TEST(AttentionLayout, GivesLocalAttentionToCudnnOnlyWithinOneChunk) {
  EXPECT_EQ((AttentionJob{.attention = {.chunk = 128}}.obstacle()), "");
  EXPECT_THAT((AttentionJob{.attention = {.chunk = 127}}.obstacle()), HasSubstr("no local or hashed attention"));
}

}  // namespace
}  // namespace lockstep::cuda
