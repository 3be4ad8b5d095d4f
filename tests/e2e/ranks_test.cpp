#include <cmath>

#include "e2e/program.h"

namespace lockstep::test {
namespace {

using Weights = std::map<std::string, std::vector<float>>;

class Ranks : public Program {
 protected:
  Weights train(const Words& arguments, int ranks) {
    const std::string folder = "run" + std::to_string(++runs_);
    lockstep(Words{"train", "--output", folder, "--precision", "f32"} + arguments, ranks).result();
    return read_f32_tensors(newest_checkpoint(folder) / "model.safetensors");
  }

 private:
  int runs_ = 0;
};

/// Rounding alone gives less than this; a sample that is lost, doubled or weighted wrongly gives over 1e-3.
constexpr double kRounding = 5e-6;

/// Where rounding takes a ReLU's input across zero, a gradient jumps and two runs part by far more than rounding. This
/// ResNet run is short enough to have no such input: changes a hundred times the size of rounding flip none.
Words short_resnet_run() {
  return {"--set", "data.image_size=6", "--set", "train.steps=3", "--set", "optimizer.learning_rate=0.05"};
}

double largest_difference(const Weights& a, const Weights& b) {
  double largest = 0;
  for (const auto& [name, values] : a) {
    for (std::size_t index = 0; index < values.size(); ++index) {
      const double difference = std::abs(values[index] - b.at(name).at(index));
      if (!(difference <= largest)) largest = std::isnan(difference) ? INFINITY : difference;
    }
  }
  return largest;
}

TEST_F(Ranks, AGptWithDropoutTrainsToTheSameWeightsWithAnyRanksAndMicroBatch) {
  // Adam's default epsilon would blow the rounding error of gradients that are truly zero up into whole steps.
  const Words job =
      Words{config("smoke_transformer")} + set({"train.steps=8", "train.batch_size=10", "optimizer.epsilon=1e-4"});
  const Weights alone = train(job, 1);
  for (const auto& [ranks, micro] :
       {std::pair{1, "3"}, {2, "auto"}, {2, "1"}, {3, "auto"}, {3, "2"}, {4, "auto"}, {4, "7"}}) {
    const Weights shared = train(job + set({std::string("train.micro_batch_size=") + micro}), ranks);
    EXPECT_LT(largest_difference(alone, shared), kRounding) << ranks << " ranks, micro-batch " << micro;
  }
  EXPECT_GT(largest_difference(alone, train(job + set({"model.dropout=0"}), 1)), 1e-3);
}

TEST_F(Ranks, AResNetTrainsToTheSameWeightsWithAMicroBatchThatDoesNotDivideTheBatch) {
  const Words job =
      Words{config("smoke_resnet")} + short_resnet_run() + set({"train.batch_size=11", "train.micro_batch_size=4"});
  const Weights alone = train(job, 1);
  for (const int ranks : {2, 3, 4}) EXPECT_LT(largest_difference(alone, train(job, ranks)), kRounding) << ranks;
  EXPECT_GT(largest_difference(alone, train(job + set({"train.micro_batch_size=5"}), 1)), 1e-3);
}

TEST_F(Ranks, ByDefaultSmallSharesOfABatchAreNormalizedTogether) {
  const Words job = Words{config("smoke_resnet")} + short_resnet_run() + set({"train.batch_size=5"});
  const Weights alone = train(job, 1);
  // The last of four ranks has no sample.
  for (const int ranks : {2, 4}) EXPECT_LT(largest_difference(alone, train(job, ranks)), kRounding) << ranks;
  EXPECT_LT(largest_difference(alone, train(job + set({"train.recompute=true", "train.shard_optimizer=true"}), 2)),
            kRounding);
  EXPECT_GT(largest_difference(alone, train(job + set({"model.batch_norm=local"}), 2)), 1e-3);
}

TEST_F(Ranks, ASynchronizedGroupIsOneTurnOfAllRanks) {
  // The third turn has one micro-batch, and the second rank has to run an empty one beside it.
  const Words job = Words{config("smoke_resnet")} + short_resnet_run() + set({"train.batch_size=10"});
  const Weights shared = train(job + set({"model.batch_norm=synchronized", "train.micro_batch_size=2"}), 2);
  EXPECT_LT(largest_difference(train(job + set({"train.micro_batch_size=4"}), 1), shared), kRounding);
}

TEST_F(Ranks, AFrozenBatchNormTrainsItsGainsAndKeepsItsStatistics) {
  const Words job =
      Words{config("smoke_resnet")} + short_resnet_run() + set({"train.batch_size=5", "model.batch_norm=frozen"});
  const Weights alone = train(job + set({"optimizer.weight_decay=0"}), 1);
  EXPECT_THAT(alone.at("stem.norm.running_variance"), testing::Each(1));
  EXPECT_THAT(alone.at("stem.norm.gain"), testing::Each(testing::Ne(1)));
  EXPECT_LT(largest_difference(alone, train(job + set({"optimizer.weight_decay=0"}), 2)), kRounding);
}

TEST_F(Ranks, BatchNormIsLocalFrom32SamplesAndInAReproducibleRun) {
  const auto plan = [&](const Words& settings) {
    return lockstep(Words{"plan", config("smoke_resnet"), "--ranks", "2"} + set(settings));
  };
  EXPECT_THAT(plan({"train.batch_size=62"}).out, HasSubstr("merge_moments"));
  EXPECT_THAT(plan({"train.batch_size=64"}).out, testing::Not(HasSubstr("merge_moments")));
  EXPECT_THAT(plan({"train.micro_batch_size=2", "train.reproducible=true", "model.batch_norm=synchronized"}).error(),
              HasSubstr("cannot combine with train.reproducible"));
}

TEST_F(Ranks, AModelOfSeveralBucketsTrainsToTheSameWeights) {
  const Words job = Words{config("smoke_transformer")} + set({"model.width=512", "model.layers=3", "optimizer.type=sgd",
                                                              "train.steps=2", "train.batch_size=3"});
  EXPECT_LT(largest_difference(train(job, 1), train(job, 2)), kRounding);
}

TEST_F(Ranks, ElevenEvaluationImagesCountAsEleven) {
  write_idx_data(scratch, "set", 20, 11);
  const Words job = Words{"train", config("smoke_resnet"), "--precision", "f32"} +
                    set({R"(data={"type": "idx", "path": "set"})", "train.steps=1", "output_dir=null"});
  for (const Words& batch : {set({"train.batch_size=4", "train.micro_batch_size=2"}),
                             set({"train.batch_size=64", "train.micro_batch_size=16"})}) {
    const Json alone = lockstep(job + batch).result()["eval"];
    EXPECT_EQ(alone["samples"], 11);
    EXPECT_NEAR(std::remainder(11 * alone["accuracy"].get<double>(), 1), 0, 1e-9);
    for (const int ranks : {2, 3, 4}) {
      const Json shared = lockstep(job + batch, ranks).result()["eval"];
      EXPECT_EQ(shared["samples"], 11);
      EXPECT_EQ(shared["accuracy"], alone["accuracy"]);
      EXPECT_NEAR(shared["loss"], alone["loss"], kRounding);
    }
  }
}

TEST_F(Ranks, ThreeTrainingSamplesWorkOnFourRanks) {
  for (const Words& model : {Words{config("smoke_resnet")} + short_resnet_run(),
                             Words{config("smoke_transformer")} + set({"train.epochs=4", "optimizer.type=sgd"})}) {
    for (const char* batch : {"train.batch_size=3", "train.batch_size=8"}) {
      const Words job = model + set({"data.samples=3", batch, "train.micro_batch_size=1"});
      EXPECT_LT(largest_difference(train(job, 1), train(job, 4)), kRounding) << model.front() << " " << batch;
    }
  }
}

}  // namespace
}  // namespace lockstep::test
