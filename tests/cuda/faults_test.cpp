// Each fault of plant_fault.cmake must fail a check that the backend passes in the other files here.

#include "cuda/simulation.h"

namespace lockstep::test {
namespace {

class PlantedFault : public Simulation {
 protected:
  void expect_wrong_ops(const std::string& fault, const std::string& cases) {
    module = fault;
    const testing::AssertionResult passed = ops_pass(cases, "f32");
    EXPECT_FALSE(passed);
    EXPECT_THAT(passed.message(), HasSubstr("times the allowed error"));
  }
};

TEST_F(PlantedFault, ADroppedBarrierFailsTheOpCases) { expect_wrong_ops("dropped_barrier", "embedding/"); }

TEST_F(PlantedFault, AnIndexOffByOneFailsTheOpCases) { expect_wrong_ops("index_off_by_one", "max_pool/"); }

TEST_F(PlantedFault, ATransposedOperandFailsTheOpCases) { expect_wrong_ops("transposed_operand", "linear/"); }

TEST_F(PlantedFault, ACardThatFlipsABitNowAndThenIsNamed) {
  // The result with 72 rows is that of the queries, keys and values.
  const Words job = transformer_job("f32") + Words{"--device", "cuda"} +
                    set({"model.layers=1", "model.width=24", "model.heads=1", "model.context=8", "train.batch_size=3",
                         "train.micro_batch_size=1", "train.steps=12", "train.verify_every=1", "cuda.self_test=false",
                         "output_dir=null"});
  const Words cards{"GPUSIM_DEVICES=3"};
  EXPECT_EQ(run_ranks({cards, cards, cards}, job).result()["status"], "completed");
  EXPECT_THAT(run_ranks({cards, cards, cards + Words{"GPUSIM_FLIPPING_ROWS=72"}}, job).error(1),
              AllOf(HasSubstr("rank 2 ("), HasSubstr("computes wrongly"), Not(HasSubstr(" or rank"))));
  EXPECT_THAT(run(rank() + job + set({"cuda.deterministic=false"})).error(), HasSubstr("needs results that repeat"));
}

TEST_F(PlantedFault, AWrongKernelRefusesTheJobsThatUseItBeforeStepOne) {
  module = "dropped_barrier";
  for (int start = 0; start < 2; ++start) {
    const Outcome outcome = run_on_two_ranks(transformer_job("bf16") + Words{"--device", "cuda", "--output", "run"});
    EXPECT_THAT(outcome.error(2), AllOf(HasSubstr("a kernel that this job needs is wrong"),
                                        HasSubstr("embedding_grad in bf16"), HasSubstr("times the allowed error")));
    EXPECT_FALSE(std::filesystem::exists(scratch / "run"));
  }
  module = "index_off_by_one";  // In pooling, which a Transformer does not use.
  train(transformer_job() + set({"train.steps=1"}), "cuda", "run");
}

TEST_F(PlantedFault, ADroppedEventWaitSpoilsTheCaptureOrTheWeights) {
  module = "dropped_event_wait";
  EXPECT_THAT(run_on_two_ranks(resnet_job() + Words{"--device", "cuda"}).err, HasSubstr("a stream has not joined"));
  train(resnet_job(), "cpu", "cpu");
  // Each rank then applies its own gradient, which the comparison of the replicas notices before a save.
  const Words uncaptured = resnet_job() + set({"cuda.graphs=false"}) + Words{"--device", "cuda", "--output", "run"};
  EXPECT_THAT(run_on_two_ranks(uncaptured).error(1), HasSubstr("the weights of rank 1 ("));
  EXPECT_FALSE(losses_agree("run", "cpu", 1e-2));
  EXPECT_THAT(names_in(scratch / "run/checkpoints"), ElementsAre());
}

TEST_F(PlantedFault, ALearningRatePassedByValueSpoilsTheWeightsOnlyInAGraph) {
  module = "frozen_learning_rate";
  train(resnet_job(), "cpu", "cpu");
  train(resnet_job(), "cuda", "captured");
  EXPECT_FALSE(agree("captured", "cpu"));
  train(resnet_job() + set({"cuda.graphs=false"}), "cuda", "uncaptured");
  EXPECT_TRUE(agree("uncaptured", "cpu"));
}

}  // namespace
}  // namespace lockstep::test
