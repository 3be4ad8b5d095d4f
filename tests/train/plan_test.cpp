#include <algorithm>

#include "lockstep/ops/all.h"
#include "train/rig.h"

namespace lockstep::test {
namespace {

TEST(Plan, CountsThePublishedParameters) {
  // torchvision's counts. The small depths have one channel and 10 classes, and 97,216 more for each 6 layers.
  const std::map<int, int64_t> counts{{18, 11'689'512},  {34, 21'797'672}, {50, 25'557'032}, {101, 44'549'160},
                                      {152, 60'192'808}, {8, 77'754},      {14, 174'970},    {20, 272'186},
                                      {32, 466'618},     {56, 855'482},    {110, 1'730'426}};
  for (const auto& [depth, count] : counts) {
    std::vector<Setting> settings{{"model.depth", depth}, {"data.image_size", 32}};
    if (count < 2'000'000) settings.insert(settings.end(), {{"model.channels", 1}, {"data.classes", 10}});
    EXPECT_EQ(Job(shipped("resnet50_fake", settings)).plan.parameter_count(), count) << depth;
  }
  EXPECT_EQ(Job(shipped("gpt2_fake")).plan.parameter_count(), 124'439'808);
}

TEST(Plan, ResNet50PoolsTo56AndEndsAt7) {
  const Job job(shipped("resnet50_fake"));
  const auto output_of = [&](const std::string& path) {
    return std::ranges::find(job.plan.layers, path, &LayerOutput::path)->type.shape;
  };
  EXPECT_EQ(output_of("stem.pool"), (Shape{16, 56, 56, 64}));
  EXPECT_EQ(output_of("stage2.block0.reduce.conv"), (Shape{16, 56, 56, 128}));
  EXPECT_EQ(output_of("stage4.block2.expand.norm"), (Shape{16, 7, 7, 2048}));
}

TEST(Plan, OnlyTheUpdateWritesTheModelAndTheOptimizer) {
  for (const char* name : {"smoke_resnet", "smoke_transformer"}) {
    const Job job(shipped(name, {{"train.precision", "bf16"}, {"train.micro_batch_size", 5}}));
    int writes = 0;
    const LengthBucketPrograms& programs = job.plan.length_buckets.front();
    for (const Program* program : {&programs.accumulate, &programs.accumulate_and_reduce, &job.plan.evaluate.front()}) {
      for (const Node& node : program->graph.nodes) {
        for (const Value& output : node.outputs) {
          if (!output || !node.has_kernel() || program->values[output.id].block != Block::kPersistent) continue;
          const auto state = std::ranges::find(job.plan.states, program->values[output.id].offset, &State::offset);
          EXPECT_EQ(state->kind, StateKind::kSum) << node.path;
          ++writes;
        }
      }
    }
    EXPECT_GT(writes, 0);
  }
}

TEST(Plan, MemoryGrowsWithTheContextAndNotWithItsSquare) {
  const auto arena = [](int context) {
    return Job(shipped("smoke_transformer", {{"model.context", context}})).plan.arena_bytes;
  };
  EXPECT_LT(arena(8192), 8.1 * static_cast<double>(arena(1024)));
}

TEST(Plan, AutoTakesTheFewestEvenTurnsThatFitAndAMisfitSaysWhatDoes) {
  const Job job(shipped("smoke_resnet", {{"train.batch_size", 1000}}));
  const auto needs = [&](int64_t size) {
    return plan_job(job.task, *job.backend, {.micro_batch_size = size}).total_memory_bytes();
  };
  const auto chosen = [&](int ranks, int64_t memory) {
    return plan_within(job.task, *job.backend, {.ranks = ranks}, memory).options.micro_batch_size;
  };
  EXPECT_EQ(chosen(1, kAmpleMemory), 1000);
  EXPECT_EQ(chosen(3, kAmpleMemory), 334);
  EXPECT_EQ(chosen(1, needs(400)), 334);
  EXPECT_EQ(chosen(1, needs(70)), 67);
  EXPECT_EQ(chosen(1, 0), 1);

  EXPECT_FALSE(explain_misfit(job.plan, job.task, *job.backend, needs(1000)));
  EXPECT_THAT(explain_misfit(job.plan, job.task, *job.backend, needs(70)).value(),
              AllOf(HasSubstr("memory"), HasSubstr("activations"), HasSubstr("train.micro_batch_size to 70 or less")));
  EXPECT_THAT(explain_misfit(job.plan, job.task, *job.backend, 1).value(), HasSubstr("smaller model"));
}

TEST(Plan, RefusesAModelThatDoesNotSuitTheData) {
  EXPECT_THAT(refusal_of([] {
                Job(shipped("smoke_resnet", {{"model.classes", 9}}));
              }),
              HasSubstr("model.classes is 9, but the data has 10"));
  EXPECT_THAT(refusal_of([] {
                Job(shipped("smoke_resnet", {{"model.pixel_mean", Json::parse("[0.5]")}}));
              }),
              HasSubstr("model.pixel_mean"));
  EXPECT_THAT(refusal_of([] {
                Job(shipped("smoke_transformer", {{"model.vocabulary", 99}}));
              }),
              HasSubstr("model.vocabulary"));
}

}  // namespace
}  // namespace lockstep::test
