// What sharding does to a plan. tests/e2e/shards_test.cpp runs such plans.

#include <algorithm>

#include "lockstep/ops/linear.h"
#include "lockstep/ops/reduction.h"
#include "lockstep/plan/step_work.h"
#include "train/rig.h"

namespace lockstep::test {
namespace {

using Level = Sharding::Level;

/// Every matrix of this model divides into 16 shares without padding.
Job llama(std::vector<Setting> settings = {}) {
  settings.insert(settings.begin(), {{"model",
                                      {{"type", "llama"},
                                       {"layers", 8},
                                       {"heads", 8},
                                       {"width", 512},
                                       {"feed_forward", 1536},
                                       {"context", 16},
                                       {"tie_embeddings", false}}},
                                     {"data.vocabulary", 128},
                                     {"train.precision", "bf16"}});
  return Job(shipped("smoke_transformer", settings));
}

JobPlan plan_for(const Job& job, const Sharding& sharding, int64_t micro_batch_size = 1, int rank = 0) {
  return plan_job(job.task, *job.backend,
                  {.ranks = 16,
                   .rank = rank,
                   .ranks_on_host = 4,
                   .micro_batch_size = micro_batch_size,
                   .precision = DType::kBF16,
                   .sharding = sharding});
}

int64_t matrix_elements(const JobPlan& plan) {
  int64_t count = 0;
  for (const State& state : plan.states)
    count += state.kind == StateKind::kParameter && is_matrix(state.role) ? state.type.shape.elements() : 0;
  return count;
}

TEST(ShardedPlan, KeepsTheDocumentedBytesForEachWeight) {
  const auto bytes_a_weight = [](const Job& job, const Sharding& sharding) {
    const JobPlan plan = plan_for(job, sharding);
    return static_cast<double>(plan.states.bytes()) / static_cast<double>(matrix_elements(plan));
  };
  constexpr double kGains = 0.01;
  const Job job = llama();
  EXPECT_NEAR(bytes_a_weight(job, {}), 18, kGains);
  EXPECT_NEAR(bytes_a_weight(job, {Level::kOptimizer, 8}), 2 + 16. / 8, kGains);
  EXPECT_NEAR(bytes_a_weight(job, {Level::kWeights, 8}), 16. / 8, kGains);
  EXPECT_NEAR(bytes_a_weight(llama({{"train.batch_size", 32}}), {Level::kOptimizer, 8}), 6 + 16. / 8, kGains);
  EXPECT_NEAR(bytes_a_weight(llama({{"model.freeze", {"*", "!final_norm"}}}), {Level::kWeights, 8}), 2. / 8, kGains);
  const Job narrow = llama({{"train.state_precision", "bf16"}});
  EXPECT_NEAR(bytes_a_weight(narrow, {}), 8, kGains);
  EXPECT_NEAR(bytes_a_weight(narrow, {Level::kWeights, 16}), 8. / 16, kGains);
}

TEST(ShardedPlan, HoldsAFewBlocksAtOnceHoweverDeepTheModelIs) {
  const auto arena = [](int layers) {
    return plan_for(llama({{"model.layers", layers}, {"model.context", 1}}), {Level::kWeights, 16}).arena_bytes;
  };
  EXPECT_LT(arena(32), 1.1 * static_cast<double>(arena(4)));
}

TEST(ShardedPlan, GathersEachBlockWhileTheOneBeforeItComputes) {
  for (const Level level : {Level::kOptimizer, Level::kWeights}) {
    const JobPlan plan = plan_for(llama(), {level, 16});
    const std::vector<Node>& nodes = plan.length_buckets.front().accumulate_and_reduce.graph.nodes;
    const auto first = [&]<class T>(T, const std::string& path) {
      return std::ranges::find_if(
          nodes, [&](const Node& node) { return is_one_of<T>(node.op) && node.path.starts_with(path); });
    };
    EXPECT_GT(first(ops::AllReduceStart{}, "block4."), first(ops::Linear{}, "block2.feed_forward"));
    EXPECT_LT(first(ops::AllReduceStart{}, "block4."), first(ops::Linear{}, "block3."));
    EXPECT_GT(first(ops::AllReduceWait{}, "block4."), first(ops::Linear{}, "block3.feed_forward"));
  }
}

TEST(ShardedPlan, AShardedOptimizerSendsOnceAStepAndSharesCrossReplicasOnce) {
  const Job job = llama({{"train.batch_size", 64}});
  const JobPlan plan = plan_for(job, {Level::kOptimizer, 4});
  const Work work = work_of_step(plan, *job.backend, 64);
  const int64_t count = matrix_elements(plan);
  EXPECT_EQ(work.gathered_bytes, 2 * count + 4 * 4);  // And a norm from each rank.
  EXPECT_EQ(work.scattered_bytes, 4 * count);
  EXPECT_EQ(work.cross_replica_bytes, 4 * count / 4);
  EXPECT_EQ(work_of_step(plan_for(job, {Level::kWeights, 4}), *job.backend, 64).scattered_bytes, 4 * (4 * count));
}

TEST(ShardedPlan, AutoTakesTheLeastShardingThatFitsAndKeepsAnEarlierChoice) {
  const auto chosen = [](const Job& job, int64_t memory, const EarlierChoices& earlier = {}) {
    return plan_within(job.task, *job.backend, {.ranks = 16, .ranks_on_host = 4, .precision = DType::kBF16}, memory,
                       earlier)
        .options.sharding;
  };
  const Job job = llama({{"model.layers", 32}});
  for (const Sharding& sharding : std::vector<Sharding>{{},
                                                        {Level::kOptimizer, 4},
                                                        {Level::kOptimizer, 8},
                                                        {Level::kOptimizer, 16},
                                                        {Level::kWeights, 8},
                                                        {Level::kWeights, 16}})
    EXPECT_EQ(chosen(job, plan_for(job, sharding).total_memory_bytes()), sharding) << sharding.ranks;
  EXPECT_EQ(chosen(job, kAmpleMemory, {.sharding = {{Level::kWeights, 8}}}), (Sharding{Level::kWeights, 8}));
  const int64_t tight = plan_for(job, {Level::kWeights, 16}).total_memory_bytes();
  EXPECT_EQ(chosen(job, tight, {.sharding = Sharding{}}), (Sharding{Level::kWeights, 16}));

  EXPECT_EQ(chosen(llama({{"train.shard_weights", true}}), kAmpleMemory), (Sharding{Level::kWeights, 4}));
  EXPECT_EQ(chosen(llama({{"train.shard_optimizer", true}, {"train.shard_ranks", 3}}), kAmpleMemory),
            (Sharding{Level::kOptimizer, 2}));
  EXPECT_EQ(chosen(llama({{"train.shard_optimizer", false}}), 0), Sharding{});
  EXPECT_EQ(chosen(llama({{"train.shard_weights", false}}), 0), (Sharding{Level::kOptimizer, 16}));
}

}  // namespace
}  // namespace lockstep::test
