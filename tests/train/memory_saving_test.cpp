// Recomputation, reversible layers and chunks change the memory, and not the gradients.

#include <set>

#include "lockstep/ops/elementwise.h"
#include "train/rig.h"

namespace lockstep::test {
namespace {

using Gradients = std::map<std::string, std::vector<float>>;

Config small_model(const std::string& model, std::vector<Setting> settings = {}) {
  settings.insert(settings.begin(), {"train.precision", "f32"});
  return Config::from_text(R"({"model": {)" + model + R"(}, "data": {"type": "fake", "eval_samples": 0},
                                   "train": {"steps": 1, "batch_size": 3}})",
                           settings);
}

const std::string kBlocks = R"("layers": 3, "heads": 2, "width": 16, "context": 40, "dropout": 0.2, )";
const std::string kSparse =
    R"("attention": ["hashed", "local"], "hashed_chunk": 4, "local_chunk": 4, "reversible": true, )";

Gradients first_gradients(Started& job) {
  job.steps(1, 0);
  Gradients gradients;
  for (const State& state : job.plan.states) {
    if (state.kind == StateKind::kSum && state.name != step_metric_name("accuracy"))
      gradients[state.name] = values_of(job.rank, state);
  }
  return gradients;
}

void expect_near(const Gradients& actual, const Gradients& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (const auto& [name, values] : expected) {
    const float largest = std::abs(std::ranges::max(values, {}, [](float value) { return std::abs(value); }));
    EXPECT_GT(largest, 0) << name;
    EXPECT_THAT(actual.at(name), testing::Pointwise(testing::FloatNear(1e-4F * largest), values)) << name;
  }
}

TEST(Recompute, GivesTheSameBitsInLessMemory) {
  for (const std::string& model :
       {std::string(R"("type": "resnet", "depth": 20)"), kBlocks + R"("type": "llama", "attention_dropout": 0.1)",
        std::string(R"("type": "vit", "patch": 4, "dropout": 0.1)"), kBlocks + R"("type": "seq2seq")",
        kBlocks + R"("type": "reformer", "reversible": false, "hashed_chunk": 4)"}) {
    for (const char* precision : {"f32", "bf16"}) {
      Started stored(small_model(model, {{"train.precision", precision}}));
      Started recomputed(small_model(model, {{"train.precision", precision}, {"train.recompute", true}}));
      EXPECT_TRUE(first_gradients(recomputed) == first_gradients(stored)) << model << " in " << precision;
      EXPECT_LT(recomputed.plan.arena_bytes, stored.plan.arena_bytes) << model;
    }
  }
}

TEST(Reversible, GradientsMatchStoredOnesWithDropout) {
  const auto store_all = [](Task& task) {
    task.objective = [objective = task.objective](const Scope& scope, const BatchFields& batch) {
      Objective result = objective(scope, batch);
      scope.builder().segments.clear();
      return result;
    };
  };
  for (const char* type : {R"("type": "reformer", "feed_forward_chunk": 16)", R"("type": "seq2seq")"}) {
    Started stored(small_model(kBlocks + kSparse + type), store_all);
    Started rebuilt(small_model(kBlocks + kSparse + type));
    const Gradients expected = first_gradients(stored);
    const Gradients actual = first_gradients(rebuilt);
    expect_near(actual, expected);
    EXPECT_FALSE(actual == expected);
    EXPECT_LT(rebuilt.plan.arena_bytes, stored.plan.arena_bytes);
  }
}

TEST(Reversible, LayersHashOnceAndAddLittleMemory) {
  const auto with_layers = [](int layers) {
    return Job(small_model(R"("type": "reformer", "context": 4096)", {{"model.layers", layers}})).plan;
  };
  const JobPlan deep = with_layers(12);
  EXPECT_LT(deep.arena_bytes, 1.2 * with_layers(2).arena_bytes);
  EXPECT_EQ(std::ranges::count(deep.length_buckets[0].accumulate_and_reduce.graph.nodes, "hash_tokens",
                               [](const Node& node) { return node.op.name(); }),
            6);
}

TEST(Chunks, OfTheFeedForwardAndOfTheLossChangeNoGradient) {
  for (const char* reversible : {"true", "false"}) {
    const std::string model =
        kBlocks + R"("type": "reformer", "attention": "local", "local_chunk": 4, "reversible": )" + reversible;
    Started whole(small_model(model));
    Started chunked(small_model(model, {{"model.feed_forward_chunk", 16}, {"train.loss_chunk", 50}}));
    expect_near(first_gradients(chunked), first_gradients(whole));
  }
}

TEST(Chunks, OfTheLossAreComputedOnceAndTheLogitsNeverWhole) {
  const std::vector<Setting> settings{{"data.vocabulary", 6400}, {"data.eval_samples", 3}, {"train.loss_chunk", 10}};
  Started job(small_model(kBlocks + R"("type": "gpt")", settings));
  const std::vector<Node>& nodes = job.plan.length_buckets[0].accumulate_and_reduce.graph.nodes;
  EXPECT_EQ(
      std::ranges::count_if(nodes, [](const Node& node) { return node.path == "head" && node.op.name() == "linear"; }),
      12);
  EXPECT_LT(job.plan.arena_bytes, f32({3, 40, 6400}).bytes() / 2);
  const MetricSums sums = job.rank.evaluate(job.task.data.eval_sets.front()).value();
  EXPECT_EQ(sums.count, 120);
  EXPECT_NEAR(sums.means("loss").front(), std::log(6400), 0.05);
}

TEST(Dropout, HasItsOwnMasksInEverySublayer) {
  const Job job(small_model(kBlocks + kSparse + R"("type": "seq2seq")"));
  std::map<std::uint64_t, std::set<std::string>> users;
  for (const Node& node : job.plan.length_buckets[0].accumulate_and_reduce.graph.nodes) {
    if (const auto* dropout = node.op.as<ops::Dropout>()) users[dropout->random.key].insert(node.path);
  }
  EXPECT_EQ(users.size(), 2 + 3 * (2 + 3));
  for (const auto& [key, paths] : users) EXPECT_EQ(paths.size(), 1);
}

TEST(Auto, SavesMemoryOnlyAsFarAsItMustAndThenNamesTheLargestTensors) {
  const Job job(small_model(R"("type": "gpt", "layers": 8, "context": 1024)",
                            {{"data.vocabulary", 16384}, {"train.batch_size", 1}}));
  const auto just_below = [&](const JobPlan& plan) {
    return plan_within(job.task, *job.backend, {}, plan.total_memory_bytes() - 1);
  };
  EXPECT_GE(job.plan.options.loss_chunk, 1024);

  const JobPlan recomputed = just_below(job.plan);
  EXPECT_EQ(recomputed.options.loss_chunk, job.plan.options.loss_chunk);
  EXPECT_TRUE(recomputed.options.recompute);
  EXPECT_EQ(just_below(recomputed).options.loss_chunk, 256);
  const JobPlan leanest = plan_leanest(job.task, *job.backend, {});
  EXPECT_FALSE(explain_misfit(leanest, job.task, *job.backend, recomputed.total_memory_bytes() - 1));
  EXPECT_THAT(explain_misfit(just_below(leanest), job.task, *job.backend, leanest.total_memory_bytes() - 1).value(),
              HasSubstr("The largest tensors are the output of head, f32[1,256,16384] (16"));
}

/// A source and a target of 2 tokens, and a pair of 30.
class TwoPairs final : public Dataset {
 public:
  int64_t size() const override { return 2; }
  int64_t length(int64_t index) const override { return index == 0 ? 2 : 30; }
  void read(int64_t index, const Sample& sample) const override {
    const std::span labels = sample.get<Token>(field::kLabels);
    for (int64_t at = 0; at < std::ssize(labels); ++at)
      labels[at] = at < length(index) ? static_cast<Token>(7 * at + index) : kNoLabel;
    sample.put_tokens(field::kTokens, labels);
  }
};

TEST(Padding, AndMicroBatchesChangeNoGradient) {
  for (const char* attention : {"full", "local"}) {
    const auto gradients = [&](int64_t micro_batch, int64_t padded_to) {
      const std::vector<Setting> settings{
          {"model.attention", attention}, {"train.batch_size", 2}, {"train.micro_batch_size", micro_batch}};
      Started job(small_model(kBlocks + R"("type": "seq2seq", "local_chunk": 4)", settings), [&](Task& task) {
        task.data.train = std::make_unique<TwoPairs>();
        task.data.layout = {SampleLayout::of_tokens(padded_to).fields, {1}};
      });
      return first_gradients(job);
    };
    const Gradients together = gradients(2, 30);
    EXPECT_THAT(together.at(kStepCount), ElementsAre(32));
    expect_near(gradients(1, 30), together);
    expect_near(gradients(2, 39), together);
  }
}

}  // namespace
}  // namespace lockstep::test
