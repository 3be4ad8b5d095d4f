// The attention that is kept from cuDNN for its shapes and its card alone, and the pieces in which cuDNN gets the rest.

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

/// A pass of causal attention with heads of 128, on an H100.
template <class Pass = ops::AttentionGrad>
AttentionLayout layout_of(int64_t samples, int64_t length, ops::AttentionOptions attention,
                          const Options& options = {}) {
  attention.causal = true;
  Types inputs(Pass::kInputs);
  inputs[Pass::kQueries] = {DType::kBF16, {samples, length, (attention.heads + 2 * attention.kv_heads) * 128}};
  return {Op(Pass{attention}), inputs, CardTarget({"a card", 90}, options)};
}

TEST(AttentionLayout, BoundsTheDeterministicWorkspaceForAnyNumberOfSamples) {
  for (const int64_t samples : {1, 2, 7}) {
    const AttentionLayout llama_8b = layout_of(samples, 8192, {.heads = 32, .kv_heads = 8});
    EXPECT_EQ(llama_8b.pieces(), 8 * samples);
    EXPECT_EQ(llama_8b.engine_bytes / kMebibyte, 560);
    // One group of eight heads is over the bound, and cannot be cut.
    EXPECT_EQ(layout_of(samples, 8192, {.heads = 64, .kv_heads = 8}).engine_bytes / kMebibyte, 1120);
  }
  // 28 samples fit the bound, so 61 take three pieces, of which the last overlaps the second.
  const AttentionLayout many = layout_of(61, 1024, {.heads = 12});
  EXPECT_EQ(many.pieces(), 3);
  EXPECT_EQ(many.piece.samples, 21);
  EXPECT_EQ(many.piece.heads, 12);
  EXPECT_EQ(many.start_of(2).sample, 40);
}

TEST(AttentionLayout, CutsOnlyWhatNeedsIt) {
  EXPECT_EQ(layout_of(28, 1024, {.heads = 12}).pieces(), 1);
  EXPECT_EQ(layout_of(29, 1024, {.heads = 12}).pieces(), 2);
  EXPECT_EQ(layout_of(64, 8192, {.heads = 12}, {.deterministic = false}).pieces(), 1);
  EXPECT_EQ(layout_of<ops::Attention>(29, 1024, {.heads = 12}).pieces(), 1);
  EXPECT_EQ(layout_of<ops::Attention>(29, 1024, {.heads = 12, .dropout = 0.1F}).pieces(), 2);
}

}  // namespace
}  // namespace lockstep::cuda
