// Gradients in bf16 on the wire, and seeing where the time goes.

#include <set>

#include "e2e/program.h"
#include "lockstep/formats/safetensors.h"

namespace lockstep::test {
namespace {

class Scaling : public Program {
 protected:
  /// Of 1.2 MB, so that there are two buckets.
  Outcome train(const std::string& folder, const Words& settings, int ranks, const Words& options = {}) const {
    const Words job = set({"model.width=96", "model.layers=3", "model.context=8", "train.steps=4", "train.batch_size=7",
                           "optimizer.epsilon=1e-4", "data.eval_samples=0"});
    return lockstep(
        Words{"train", config("smoke_transformer"), "--output", folder, "--threads", "1", "--precision", "f32"} + job +
            set(settings) + options,
        ranks);
  }

  std::string saved(const std::string& folder, const std::string& file) const {
    return read_file(newest_checkpoint(folder) / (file + ".safetensors"));
  }

  double largest_difference(const std::string& folder, const std::string& other,
                            const std::string& file = "model") const {
    const SafetensorsReader ours(newest_checkpoint(folder) / (file + ".safetensors"));
    const SafetensorsReader theirs(newest_checkpoint(other) / (file + ".safetensors"));
    EXPECT_EQ(ours.tensors(), theirs.tensors());
    double largest = 0;
    for (const auto& [name, type] : ours.tensors()) {
      if (type.dtype != DType::kF32) continue;
      const std::vector<float> expected = theirs.read_floats(name);
      auto next = expected.begin();
      for (const float value : ours.read_floats(name)) largest = std::max<double>(std::abs(value - *next++), largest);
    }
    return largest;
  }

  const Words sharded{"train.shard_optimizer=true"};
};

TEST_F(Scaling, AShardedResNetInBf16KeepsItsStatisticsAndWorkingWeights) {
  const Words job = Words{"train", config("smoke_resnet"), "--threads", "1", "--precision", "bf16"} +
                    set({"data.image_size=6", "train.steps=3"});
  lockstep(job + Words{"--output", "whole"}, 2).result();
  lockstep(job + Words{"--output", "parts"} + set(sharded), 2).result();
  EXPECT_TRUE(saved("parts", "model") == saved("whole", "model"));  // Two terms have one sum, and nothing is clipped.
}

TEST_F(Scaling, Bf16OnTheWireRoundsTheGradientsAndNotTheLoss) {
  const Words sgd{R"(optimizer={"type": "sgd", "learning_rate": 1, "momentum": 0, "clip_norm": 1})", "train.steps=1"};
  const double loss = train("exact", sgd, 2).result()["loss"];
  for (const Words& more : {Words{}, sharded}) {
    const std::string folder = more.empty() ? "whole" : "parts";
    EXPECT_EQ(train(folder, sgd + more + Words{"train.gradient_precision=bf16"}, 2).result()["loss"], loss);
    EXPECT_THAT(largest_difference(folder, "exact"),
                AllOf(testing::Gt(1e-6), testing::Lt(0x1p-8)));  // The step's norm is 1.
  }
}

TEST_F(Scaling, WhatCannotCombineIsRefusedByName) {
  EXPECT_THAT(
      train("run", {"train.gradient_precision=bf16", "train.reproducible=true", "train.micro_batch_size=2"}, 1).error(),
      AllOf(HasSubstr("train.gradient_precision"), HasSubstr("train.reproducible")));
}

TEST_F(Scaling, ATraceReplacesOnlyATrace) {
  const auto traced = [&](const char* path) { return train("run", {}, 1, {"--fresh", "--profile", "--trace", path}); };
  scratch.write("mine.json", "{}");
  EXPECT_THAT(traced("mine.json").error(), HasSubstr("only a trace is overwritten"));
  EXPECT_THAT(traced(".").error(), HasSubstr("name a file"));
  traced("trace.json").result();
  traced("trace.json").result();
  EXPECT_THAT(train("run", {}, 1, {"--profile"}).err, HasSubstr("need a step to take"));
}

TEST_F(Scaling, AProfileHasTablesAndATraceOfAllRanksAndChangesNoWeight) {
  train("plain", {}, 2).result();
  const Outcome outcome = train("run", {}, 2, {"--profile"});
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("GFLOP/s"), HasSubstr("GB/s"), HasSubstr("waiting for data"),
                                 HasSubstr("waiting for the all-reduce")));
  EXPECT_TRUE(saved("run", "model") == saved("plain", "model"));

  std::map<int, double> end_of_rank;
  std::set<std::string> names;
  const Json trace = Json::parse(read_file(scratch / "run/trace.json"));
  for (const Json& event : trace["traceEvents"]) {
    if (event["ph"] != "X") continue;
    EXPECT_GE(event["ts"], end_of_rank[event["pid"]]);
    end_of_rank[event["pid"]] = event["ts"].get<double>() + event["dur"].get<double>();
    names.insert(event["name"].get<std::string>());
  }
  EXPECT_EQ(end_of_rank.size(), 2);
  EXPECT_THAT(names, testing::IsSupersetOf({"block2.attention.qkv linear", "all_reduce all_reduce_wait"}));

  const Json record = metrics("run").back();
  EXPECT_GT(record["flops_per_second"], 0);
  EXPECT_LE(record["data_wait"], 1);
}

TEST_F(Scaling, ThePlanCountsTheFlopsThatArePublished) {
  const auto flops_a_sample = [&](const char* name) {
    return lockstep(Words{"plan", config(name), "--gpu", "h100", "--json"} +
                    set({"train.batch_size=1", "cuda.fusions=false"}))
        .result()["work"]["flops"]
        .get<double>();
  };
  // torchvision gives 4.089 billion multiply-adds forward. The stem, with 0.118 of them, has no gradient for its input.
  EXPECT_NEAR(flops_a_sample("resnet50_fake"), 2 * (3 * 4.089e9 - 0.118e9), 5e6);
  // Kaplan et al. 2020: 6 for each weight of a matrix and token, and 6 x layers x width x context for attention.
  EXPECT_EQ(flops_a_sample("gpt2_fake"), 1024 * 6 * (12 * 12 * 768. * 768 + 50304 * 768 + 12 * 768 * 1024));
}

}  // namespace
}  // namespace lockstep::test
