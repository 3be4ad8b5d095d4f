// Groups, the division of Muon's work, and the average, on one replica.

#include <algorithm>
#include <cmath>

#include "lockstep/optim/groups.h"
#include "lockstep/plan/step_work.h"
#include "train/rig.h"

namespace lockstep::test {
namespace {

Config small_decoder_with(const std::string& optimizer, std::vector<Setting> settings = {}) {
  settings.insert(settings.begin(), {{"optimizer", Json::parse(optimizer)}, {"model.width", 16}, {"model.context", 8}});
  return shipped("smoke_transformer", settings);
}

/// "GROUP RULE RATE DECAY" for each parameter.
std::map<std::string, std::string> rules_under(const std::string& optimizer) {
  const Job job(small_decoder_with(optimizer));
  std::map<std::string, std::string> texts;
  for (const auto& [name, rule] : assign_rules(job.task.config.optimizer, job.plan.states))
    texts[name] =
        fmt::format("{} {} {:g} {:g}", rule.group.value_or(-1), rule.name, rule.learning_rate, rule.weight_decay);
  return texts;
}

TEST(Groups, TheLastMatchDecidesAndOnlyTheSameTypeInherits) {
  auto rules = rules_under(R"({"type": "adamw", "learning_rate": 0.5, "weight_decay": 0.25, "groups": [
    {"match": ["block*", "!*.output"], "learning_rate": 2},
    {"match": "block1.feed_forward", "type": "lamb"}]})");
  EXPECT_EQ(rules["block0.attention.qkv.weight"], "0 adamw 2 0.25");
  EXPECT_EQ(rules["block0.attention.qkv.bias"], "0 adamw 2 0");
  EXPECT_EQ(rules["block0.attention.output.weight"], "-1 adamw 0.5 0.25");
  EXPECT_EQ(rules["block1.feed_forward.expand.weight"], "1 lamb 0.005 0.01");
}

TEST(Groups, AStatedKeyNeverGoesUnused) {
  auto rules = rules_under(R"({"type": "muon", "adamw_learning_rate": 0.001, "groups": [
    {"match": "embedding", "learning_rate": 0.3},
    {"match": "block0", "learning_rate": 0.04, "weight_decay": 0.5},
    {"match": "final_norm", "weight_decay": 0.25}]})");
  EXPECT_EQ(rules["embedding.tokens"], "0 adamw 0.3 0.01");
  EXPECT_EQ(rules["block0.attention.qkv.weight"], "1 muon 0.04 0.5");
  EXPECT_EQ(rules["block0.attention.norm.gain"], "1 adamw 0.001 0");
  EXPECT_EQ(rules["final_norm.gain"], "2 adamw 0.001 0.25");
  EXPECT_EQ(rules["block1.attention.qkv.weight"], "-1 muon 0.02 0.01");
}

TEST(Groups, AGroupTrainsAloneWhereTheMainRateIsZeroAndClipsByItsOwnLimit) {
  const auto moves_with = [](double clip_norm) {
    Started job(small_decoder_with(fmt::format(R"({{"type": "sgd", "learning_rate": 0, "clip_norm": 0, "groups": [
      {{"match": "final_norm.bias", "learning_rate": 2, "clip_norm": {}}}]}})",
                                               clip_norm)));
    auto before = model_of(job.rank);
    job.steps(1, job.task.config.optimizer.peak_learning_rate());
    auto after = model_of(job.rank);
    const float move = after["final_norm.bias"][0];
    before.erase("final_norm.bias");
    after.erase("final_norm.bias");
    EXPECT_TRUE(before == after);
    return std::pair{move, job.rank.last_step().gradient_norm};
  };
  const auto [whole, norm] = moves_with(0);
  ASSERT_NE(whole, 0);
  EXPECT_NEAR(moves_with(norm / 4).first / whole, 0.25, 1e-4);
}

TEST(LayerDecay, CountsABlockOnceThoughTheModelRunsItTwice) {
  const Job job(shipped(
      "smoke_resnet",
      {{"model", Json::parse(R"({"type": "vit", "layers": 2, "width": 8, "patch": 8, "prompts": {}, "freeze": []})")},
       {"optimizer", Json{{"learning_rate", 1}, {"layer_decay", 0.5}}}}));
  const ParameterRules rules = assign_rules(job.task.config.optimizer, job.plan.states);
  EXPECT_EQ(rules.at("head.weight").learning_rate, 1);
  EXPECT_EQ(rules.at("block1.attention.qkv.weight").learning_rate, 0.5);
  EXPECT_EQ(rules.at("embedding.positions").learning_rate, 0.125);
}

TEST(Muon, TheRanksShareTheMatrixProductsEvenlyAndNoneIsDoneTwice) {
  const Job job(small_decoder_with(R"({"type": "muon"})", {{"model.layers", 6}}));
  const double alone = work_of(job.plan.update, *job.backend).flops;
  ASSERT_GT(alone, 0);
  double together = 0;
  for (int rank = 0; rank < 4; ++rank) {
    const JobPlan plan = plan_job(job.task, *job.backend, {.ranks = 4, .rank = rank});
    const double own = work_of(plan.update, *job.backend).flops;
    EXPECT_NEAR(own, alone / 4, alone / 40) << rank;
    EXPECT_FALSE(plan.updates_of_other_ranks.nodes.empty());
    together += own;
  }
  EXPECT_EQ(together, alone);
}

TEST(Update, ASkippedStepChangesNothingUnderMuonLambAndTheAverage) {
  Started job(small_decoder_with(R"({"type": "muon", "groups": [{"match": "block1", "type": "lamb"}]})",
                                 {{"train.average", 0.5}}));
  job.steps(2, 0.02);
  const State& spoiled = job.plan.states.at("final_norm.bias");
  job.rank.executor().write_scalar(spoiled, std::nanf(""));
  const auto kept_states = [&] {
    std::map<std::string, std::vector<float>> values;
    for (const State& state : job.plan.states) {
      const bool is_kept =
          state.is_of_model() || state.kind == StateKind::kOptimizer || state.kind == StateKind::kAverage;
      if (is_kept && state.type.dtype == DType::kF32 && &state != &spoiled)
        values[state.name] = values_of(job.rank, state);
    }
    return values;
  };
  const auto before = kept_states();
  job.steps(1, 0.02);
  EXPECT_EQ(job.rank.last_step().skips_in_a_row, 1);
  EXPECT_TRUE(kept_states() == before);
}

TEST(Average, IsTheWeightsAtFirstLeavesOutWhatIsFrozenAndOutlastsAPhase) {
  const std::vector<Setting> settings{
      {"data.image_size", 4}, {"train.batch_size", 4}, {"continual.tasks", 2}, {"model.freeze", "stem"}};
  const Config plain = shipped("smoke_resnet", settings);
  Started raw(plain);
  Started job(plain.with({{"train.average", 0.75}}));
  const auto loss_of = [](Started& of) {
    return of.rank.evaluate(of.task.data.eval_sets.front()).value().metrics.front().second.front();
  };
  EXPECT_EQ(loss_of(job), loss_of(raw));
  EXPECT_EQ(job.plan.states.find(average_name("stem.conv.weight")), nullptr);
  EXPECT_GT(job.plan.total_memory_bytes(), raw.plan.total_memory_bytes() + 4 * job.plan.parameter_count(true));

  job.steps(1, 0.1);
  const float first = values_of(job.rank, job.plan.states.at("head.weight"))[0];
  job.rank.begin_next_phase();
  job.steps(1, 0.1);
  const float second = values_of(job.rank, job.plan.states.at("head.weight"))[0];
  ASSERT_GT(std::abs(second - first), 1e-6);
  EXPECT_NEAR(values_of(job.rank, job.plan.states.evaluated("head.weight"))[0], 0.75 * first + 0.25 * second, 1e-7);
}

}  // namespace
}  // namespace lockstep::test
