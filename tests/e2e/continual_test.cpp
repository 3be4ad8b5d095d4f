// A sequence of tasks, and a search that is learned.

#include <numeric>

#include "e2e/program.h"

namespace lockstep::test {
namespace {

class Continual : public Program {
 protected:
  Continual() {
    scratch.write("job.json", R"({
      "model": {"type": "vit", "layers": 1, "heads": 2, "width": 16, "patch": 4, "prompts": {"pool": 5, "length": 2, "chosen": 2}},
      "data": {"type": "fake", "samples": 90, "eval_samples": 60, "image_size": 8, "classes": 6},
      "continual": {"tasks": 3},
      "optimizer": {"type": "adam", "learning_rate": 0.03},
      "train": {"steps": 12, "batch_size": 8, "micro_batch_size": 3, "reproducible": true, "precision": "f32", "log_every": 1}})");
  }

  Outcome train(const std::string& folder, const Words& options = {}, int ranks = 1) const {
    return lockstep(Words{"train", "job.json", "--threads", "1", "--output", folder} + options, ranks);
  }

  std::vector<Json> evaluations(const std::string& folder) const {
    std::vector<Json> records = metrics(folder);
    std::erase_if(records, [](const Json& record) { return record["split"] != "eval"; });
    return records;
  }

  std::map<std::string, std::vector<float>> weights(const std::string& folder) const {
    return read_f32_tensors(newest_checkpoint(folder) / "model.safetensors");
  }
};

TEST_F(Continual, EachTaskEndsWithTheMatrixItsAverageAndTheForgetting) {
  const Json last = train("run", set({"train.eval_every=5"})).result()["eval"];
  std::vector<int> steps;
  for (const Json& record : evaluations("run")) steps.push_back(record["step"]);
  EXPECT_THAT(steps, ElementsAre(4, 5, 8, 10, 12));

  const auto matrix = last["accuracy_matrix"].get<std::vector<std::vector<double>>>();
  ASSERT_THAT(matrix, ElementsAre(testing::SizeIs(1), testing::SizeIs(2), testing::SizeIs(3)));
  EXPECT_EQ(matrix[0][0], evaluations("run")[0]["accuracy"]);
  EXPECT_EQ(Json(matrix[1]), evaluations("run")[2]["accuracy_matrix"][1]);
  EXPECT_NEAR(last["average_accuracy"], (matrix[2][0] + matrix[2][1] + matrix[2][2]) / 3, 1e-12);
  EXPECT_NEAR(last["forgetting"],
              (std::max(matrix[0][0], matrix[1][0]) - matrix[2][0] + matrix[1][1] - matrix[2][1]) / 2, 1e-12);
  EXPECT_EQ(last["samples"], 60);
  ASSERT_EQ(last["prompt_usage"].size(), 3);
  for (const std::vector<double> shares : last["prompt_usage"])
    EXPECT_NEAR(std::reduce(shares.begin(), shares.end()), 2, 1e-9);
  EXPECT_EQ(lockstep({"eval", "run", "--threads", "1"}).result(), last);
}

TEST_F(Continual, ATaskStartsTheOptimizerAnewAndLeavesOtherClassesAlone) {
  train("run", {"--stop-after", "4"}).result();
  const auto first = weights("run");
  EXPECT_THAT(first.at("head.bias"), ElementsAre(Not(0), Not(0), 0, 0, 0, 0));

  train("run", {"--stop-after", "5"}).result();
  // Adam's first step moves each weight by the learning rate, and old moments would move the first classes too.
  const std::vector<float> bias = weights("run").at("head.bias");
  EXPECT_THAT(bias, ElementsAre(first.at("head.bias")[0], first.at("head.bias")[1], Not(0), Not(0), 0, 0));
  EXPECT_NEAR(std::abs(bias[2]), 0.03, 1e-5);
  EXPECT_EQ(weights("run").at("block0.attention.qkv.weight"), first.at("block0.attention.qkv.weight"));
  EXPECT_THAT(train("run", set({"train.steps=15"})).error(), HasSubstr("train.steps was 12"));

  train("plain", set({"model.prompts=null", "continual.mask_classes=false"}) + Words{"--stop-after", "4"}).result();
  EXPECT_THAT(weights("plain").at("head.bias"), testing::Each(Not(0)));
}

TEST_F(Continual, ResumesExactlyInsideATaskAndAtItsEndOnAnyRanks) {
  train("whole").result();
  train("parts", {"--stop-after", "4"}, 2).result();
  train("parts", {"--stop-after", "6"}, 3).result();
  train("parts", {"--stop-after", "8"}).result();
  // As a job leaves it that was stopped before that evaluation ended, but for the history in its checkpoint.
  std::string log = read_file(scratch / "parts/metrics.jsonl");
  scratch.write("parts/metrics.jsonl", log.erase(log.rfind('\n', log.size() - 2) + 1));
  train("parts", {}, 2).result();

  EXPECT_TRUE(weights("parts") == weights("whole"));
  ASSERT_EQ(evaluations("parts").size(), 3);
  for (const char* key : {"accuracy_matrix", "forgetting", "prompt_usage"}) {
    EXPECT_EQ(evaluations("parts").back()[key], evaluations("whole").back()[key]) << key;
  }
}

TEST_F(Continual, AnotherSplitHasNoHistoryToForget) {
  train("run").result();
  const Json other = lockstep({"eval", "run", "--threads", "1", "--set", "continual.tasks=2"}).result();
  EXPECT_FALSE(other.contains("forgetting"));
  EXPECT_THAT(other["accuracy_matrix"], ElementsAre(testing::SizeIs(0), testing::SizeIs(2)));
  EXPECT_THAT(train("short", set({"train.steps=2"})).err, HasSubstr("only 2 of the 3 tasks"));
}

TEST_F(Continual, TrainedPromptsAreKeptOrRefusedButNeverLost) {
  train("base").result();
  const Words tuned = set({R"(model={"pretrained": "base"})", "optimizer.learning_rate=0", "train.steps=3"});
  train("pull", tuned + set({"model.prompts.pull=0.5"}) + Words{"--ranks", "1", "--restarts", "1"}).result();
  EXPECT_TRUE(weights("pull") == weights("base"));
  EXPECT_THAT(train("classes", tuned + set({"data.classes=9"})).err, HasSubstr("no head for 9 classes"));
  EXPECT_EQ(weights("classes").at("prompts.tokens"), weights("base").at("prompts.tokens"));
  EXPECT_THAT(train("pool", tuned + set({"model.prompts.pool=7"})).error(), HasSubstr("prompts.keys is"));

  train("plain", set({"model.prompts=null"})).result();
  EXPECT_THAT(train("added", tuned + set({"model.pretrained=plain", "model.prompts={}"})).err,
              HasSubstr("has no prompts"));
}

TEST_F(Continual, WhatCannotBeSplitIsRefused) {
  EXPECT_THAT(train("run", set({"continual.tasks=7"})).error(), HasSubstr("only 6 classes"));
  EXPECT_THAT(train("run", set({"data.eval_samples=0"}), 2).error(),
              HasSubstr("task 1 of 3 has no evaluation samples"));
  EXPECT_THAT(train("run", set({"train.label_smoothing=0.1"})).error(), HasSubstr("continual.mask_classes"));
}

TEST_F(Continual, ThePapersModelHasItsSizeAndFitsInTwoGigabytes) {
  const Json plan = lockstep({"plan", config("l2p_fake"), "--precision", "bf16", "--threads", "2", "--json"}).result();
  EXPECT_EQ(plan["parameters"], 85'960'036);
  EXPECT_EQ(plan["trainable_parameters"], 161'380);
  EXPECT_EQ(plan["micro_batch_size"], 16);
  EXPECT_NEAR(plan["memory_bytes"]["gradients"], 4 * 161'380, 2048);
  EXPECT_NEAR(plan["memory_bytes"]["optimizer"], 8 * 161'380, 2048);
  EXPECT_LT(plan["memory_bytes"]["total"], 2e9);
}

TEST_F(Continual, ASearchLearnedOnSmallGraphsCarriesOverToLargerOnes) {
  const Words settings{"train.steps=300",    "data.max_nodes=8",     "data.levels=3",
                       "data.eval_nodes=24", "data.eval_samples=32", "train.eval_every=0"};
  const Json result =
      lockstep(Words{"train", config("clrs_bfs"), "--threads", "1", "--output", "run"} + set(settings)).result();
  EXPECT_GT(result["eval"]["accuracy"], 0.95);
  EXPECT_THAT(lockstep({"generate", "run", "--prompt", "a"}).error(), HasSubstr("a model of graphs"));
  EXPECT_THAT(lockstep({"plan", config("clrs_bfs"), "--set", "train.label_smoothing=0.1"}).error(),
              HasSubstr("train.label_smoothing"));
}

}  // namespace
}  // namespace lockstep::test
