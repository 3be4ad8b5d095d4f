// cuDNN's deterministic attention in several pieces, which a low bound on the workspace forces at small sizes.

#include <fmt/format.h>

#include <set>

#include "backend/cuda/workspaces.h"
#include "cuda/simulation.h"
#include "lockstep/backend/cuda/loader.h"
#include "lockstep/cluster/cluster.h"
#include "lockstep/selftest/attention_case.h"
#include "lockstep/selftest/runner.h"

namespace lockstep::test {
namespace {

using selftest::AttentionCase;

/// Up to 128 tokens and heads of up to 64, the workspace of a query head is 97 KiB, or 129 KiB in a group.
constexpr int64_t kRoomForAHead = 130 * int64_t{1024};

class AttentionPieces : public testing::Test {
 protected:
  void SetUp() override {
    setenv("LOCKSTEP_CUDA_MODULE", module_path("simulated").c_str(), /*replace=*/1);
    setenv("XDG_CACHE_HOME", scratch.path().c_str(), /*replace=*/1);
    unsetenv("CUDA_VISIBLE_DEVICES");
    ASSERT_EQ(cuda::survey().obstacle, "");
  }

  /// cuDNN is forced, so that pieces which fail their trial are an error, and do not go to our own kernel.
  static cuda::Options with_room_for(int64_t heads) {
    return {.autotune = false,
            .attention = cuda::Options::Attention::kCudnn,
            .staging_bytes = kMebibyte,
            .attention_piece_bytes = heads * kRoomForAHead};
  }

  /// The number of pieces of the case's backward pass.
  static int64_t pieces_of(const AttentionCase& attention, const cuda::Options& options) {
    const cuda::CardTarget target({"a card", 90}, options);
    const lockstep::Program program = selftest::compile(selftest::Example(attention, DType::kBF16), target);
    for (const Node& node : program.graph.nodes) {
      if (node.op.as<ops::AttentionGrad>() != nullptr) {
        return cuda::AttentionLayout(node.op, types_of(node.inputs), target).pieces();
      }
    }
    return 0;
  }

  /// Holds both passes to the fp64 reference, as the self-test's cases are held. With dropout, the reference takes
  /// the forward pass's mask, so the gradients agree only if the backward pass draws the same one.
  void expect_reference(const AttentionCase& attention, int64_t heads, int64_t pieces) const {
    SCOPED_TRACE(fmt::format("{} pieces", pieces));
    ASSERT_EQ(pieces_of(attention, with_room_for(heads)), pieces);
    const auto backend = cuda::make_backend(with_room_for(heads), cluster);
    for (const selftest::Deviation& deviation :
         selftest::check(*backend, selftest::case_of("attention/pieces", attention), DType::kBF16)) {
      EXPECT_TRUE(deviation.acceptable()) << to_string(deviation);
    }
  }

  const ScratchFolder scratch;
  const Cluster cluster;
};

// The lengths are odd, so that most pieces' statistics start within a pack.
TEST_F(AttentionPieces, MatchTheReferenceAcrossSamplesAndGroupsOfHeads) {
  const AttentionCase packed{{.heads = 6, .kv_heads = 3, .causal = true}, 3, 19, 8};
  expect_reference(packed, /*heads=*/1, /*pieces=*/9);
  expect_reference(packed, /*heads=*/4, /*pieces=*/6);  // A sample's two pieces overlap.
  expect_reference(packed, /*heads=*/6, /*pieces=*/3);
  expect_reference(packed, /*heads=*/12, /*pieces=*/2);  // Both pieces have the middle sample.
}

TEST_F(AttentionPieces, MatchTheReferenceWithPaddingAndDropout) {
  const AttentionCase cross{{.heads = 6, .kv_heads = 3, .dropout = 0.25F}, 3, 23, 16, /*apart=*/true, 14, {9, 14, 0}};
  expect_reference(cross, /*heads=*/4, /*pieces=*/6);
  expect_reference(cross, /*heads=*/12, /*pieces=*/2);
  const AttentionCase windowed{
      {.heads = 2, .causal = true, .window = 5, .dropout = 0.25F}, 3, 24, 24, false, 24, {11, 24, 7}};
  expect_reference(windowed, /*heads=*/1, /*pieces=*/6);
}

TEST_F(AttentionPieces, EachDrawsAMaskOfItsOwn) {
  constexpr int64_t kTokens = 16;
  const AttentionCase attention{{.heads = 2, .dropout = 0.5F}, 3, kTokens, 16};
  ASSERT_EQ(pieces_of(attention, with_room_for(1)), 6);
  const std::vector<bool> kept = attention.recover_mask(*cuda::make_backend(with_room_for(1), cluster), DType::kBF16);
  std::set<std::vector<bool>> masks;
  for (auto head = kept.begin(); head != kept.end(); head += kTokens * kTokens)
    masks.emplace(head, head + kTokens * kTokens);
  EXPECT_EQ(masks.size(), 6);
}

}  // namespace
}  // namespace lockstep::test
