#include <dlfcn.h>

#include <atomic>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <string_view>

#include "lockstep/replica/weights.h"
#include "train/rig.h"

namespace {

std::atomic<std::size_t> largest_allocation;

/// oneDNN 3 makes a record of a kernel's own at some calls. It would not get a tensor from `new`.
bool is_in_onednn(const void* code) {
  Dl_info object{};
  return dladdr(code, &object) != 0 && std::string_view(object.dli_fname).find("libdnnl") != std::string_view::npos;
}

}  // namespace

void* operator new(std::size_t bytes) {
  if (bytes > largest_allocation && !is_in_onednn(__builtin_return_address(0))) largest_allocation = bytes;
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }

namespace lockstep::test {
namespace {

TEST(Step, AllocatesNoTensor) {
  for (const char* name : {"smoke_resnet", "smoke_transformer"}) {
    Started job(shipped(name, {{"train.micro_batch_size", 7}}));
    job.steps(1, 0.01);
    largest_allocation = 0;
    job.steps(3, 0.01);
    EXPECT_LE(largest_allocation, 1024);  // The smallest activation is larger.
    shipped(name, {{"output_dir", std::string(2000, 'x')}});
    EXPECT_GE(largest_allocation, 2000);  // The counter works.
  }
}

TEST(Step, DecayFollowsTheRole) {
  for (const char* name : {"smoke_resnet", "smoke_transformer"}) {
    const auto after_a_step = [&](double decay) {
      Started job(shipped(name, {{"optimizer.weight_decay", decay}}));
      for (const State& state : job.plan.states) {  // Zeros would not show their decay.
        const std::vector<float> halves(state.logical_shape.elements(), 0.5F);
        if (state.kind == StateKind::kParameter && state.init.scale == 0) {
          job.rank.executor().write(state, std::as_bytes(std::span(halves)));
        }
      }
      job.steps(1, 0.1);
      return model_of(job.rank);
    };
    const auto decayed = after_a_step(0.5);
    for (const auto& [tensor, values] : after_a_step(0)) {
      const bool is_matrix = tensor.ends_with(".weight") || tensor.starts_with("embedding.");
      EXPECT_EQ(values != decayed.at(tensor), is_matrix) << tensor;
    }
  }
}

TEST(Step, ThatIsNotFiniteChangesNothing) {
  Started job(shipped("smoke_resnet"));
  job.steps(2, 0.01);
  job.rank.executor().write_scalar(job.plan.states.at("head.bias"), INFINITY);
  const auto before = model_of(job.rank);
  const auto velocity = values_of(job.rank, job.plan.states.at("stem.conv.weight.velocity"));
  job.steps(2, 0.01);
  EXPECT_EQ(job.rank.last_step().skips_in_a_row, 2);
  EXPECT_TRUE(model_of(job.rank) == before);
  EXPECT_EQ(values_of(job.rank, job.plan.states.at("stem.conv.weight.velocity")), velocity);
}

TEST(Step, LeavesThePaddedVocabularyAtZero) {
  Started job(shipped("smoke_transformer", {{"train.label_smoothing", 0.1}}));
  job.steps(3, 0.01);
  State stored = job.plan.states.at("embedding.tokens");
  ASSERT_EQ(stored.type.shape, (Shape{128, 64}));
  std::vector<float> padding(28 * 64, 1);
  stored.logical_shape = stored.type.shape;
  job.rank.executor().read(stored, std::as_writable_bytes(std::span(padding)), 100 * 64);
  EXPECT_THAT(padding, ::testing::Each(0.0F));
}

TEST(Step, DropsOutInTrainingAndNotInEvaluation) {
  const auto outcome = [](const std::string& key) {
    Started job(shipped("smoke_transformer", {{"model.dropout", 0}, {key, 0.5}}));
    const auto evaluation = job.rank.evaluate(job.task.data.eval_sets.front()).value().metrics;
    job.steps(1, 0);
    return std::pair(evaluation, job.rank.last_step().gradient_norm);
  };
  const auto plain = outcome("optimizer.weight_decay");
  for (const char* key : {"model.dropout", "model.attention_dropout", "train.label_smoothing"}) {
    const auto changed = outcome(key);
    EXPECT_EQ(changed.first, plain.first) << key;
    EXPECT_NE(changed.second, plain.second) << key;
  }
}

TEST(Step, InBf16FollowsF32) {
  for (const char* name : {"smoke_resnet", "smoke_transformer"}) {
    Started exact(shipped(name));
    Started rounded(shipped(name, {{"train.precision", "bf16"}}));
    for (Started* job : {&exact, &rounded}) job->steps(20, job->task.config.optimizer.rule->learning_rate);
    const double loss = exact.rank.last_step().loss;
    EXPECT_NEAR(rounded.rank.last_step().loss, loss, 0x1p-7 * loss);  // One unit in bf16's last place.
    EXPECT_NE(rounded.rank.last_step().loss, loss);
  }
}

TEST(Step, ReportsTheAccuracyOfAllItsMicroBatches) {
  // With a rate of 0 and no dropout, a step over all of the samples scores them as an evaluation does.
  Started job(shipped("smoke_transformer", {{"model.dropout", 0},
                                            {"data.samples", 12},
                                            {"train.batch_size", 12},
                                            {"train.micro_batch_size", 5},
                                            {"train.loss_chunk", 50}}),
              [](Task& task) { task.data.eval_sets = only_set(task.data.train); });
  job.steps(30, 0.01);
  job.steps(1, 0);
  const double accuracy = job.rank.last_metrics().record().number("accuracy");
  EXPECT_GT(accuracy, 0.1);
  EXPECT_DOUBLE_EQ(accuracy, job.rank.evaluate(job.task.data.eval_sets.front()).value().record().number("accuracy"));
}

TEST(Step, KeepsNoMasterOfAFrozenWeight) {
  const Job job(shipped("smoke_transformer", {{"train.precision", "bf16"}, {"model.freeze", "block0"}}));
  const StateTable& states = job.plan.states;
  EXPECT_EQ(states.at("block0.attention.qkv.weight").type.dtype, DType::kBF16);
  EXPECT_EQ(states.find(working_name("block0.attention.qkv.weight")), nullptr);
  EXPECT_EQ(states.at("block1.attention.qkv.weight").type.dtype, DType::kF32);
  EXPECT_NE(states.find(working_name("block1.attention.qkv.weight")), nullptr);
}

TEST(Initialization, DependsOnSeedAndNameAlone) {
  const auto table = [](const std::vector<Setting>& settings) {
    Started job(shipped("smoke_transformer", settings));
    return values_of(job.rank, job.plan.states.at("block1.attention.qkv.weight"));
  };
  const std::vector<float> values = table({});
  EXPECT_EQ(table({{"model.layers", 3}, {"train.precision", "bf16"}}), values);
  EXPECT_NE(table({{"train.seed", 1}}), values);

  const auto count = static_cast<double>(values.size());  // 12,288: the bounds are 4 standard errors.
  EXPECT_NEAR(std::reduce(values.begin(), values.end(), 0.0) / count, 0, 7e-4);
  EXPECT_NEAR(std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0) / count), 0.02, 5e-4);
}

}  // namespace
}  // namespace lockstep::test
