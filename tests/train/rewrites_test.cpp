// cuda.fusions and train.fp8 on whole models.

#include "lockstep/backend/cuda/target.h"
#include "lockstep/ops/all.h"
#include "lockstep/plan/step_work.h"
#include "lockstep/selftest/selection.h"
#include "train/rig.h"

namespace lockstep::test {
namespace {

template <class T>
int64_t count_in(const JobPlan& plan) {
  return std::ranges::count_if(plan.length_buckets.back().accumulate_and_reduce.graph.nodes,
                               [](const Node& node) { return is_one_of<T>(node.op); });
}

/// The gradients of the second step, since a fresh ResNet's zero gains stop most of the first one's.
std::map<std::string, std::vector<float>> sums_of(Started& job) {
  job.steps(1, 0.01);
  job.steps(1, 0);
  std::map<std::string, std::vector<float>> sums;
  for (const State& state : job.plan.states) {
    if (state.kind == StateKind::kSum) sums[state.name] = values_of(job.rank, state);
  }
  return sums;
}

/// Each sum may differ by `share` of its norm.
void expect_same_sums(Started& job, Started& plain, double share) {
  const auto actual = sums_of(job);
  for (const auto& [name, expected] : sums_of(plain)) {
    double error = 0;
    double norm = 0;
    for (std::size_t at = 0; at < expected.size(); ++at) {
      error = std::hypot(error, actual.at(name)[at] - expected[at]);
      norm = std::hypot(norm, expected[at]);
    }
    EXPECT_LE(error, share * norm) << name;
  }
}

Config job_of(const std::string& model, const std::string& data, const std::vector<Setting>& settings) {
  return Config::from_text(R"({"model": {)" + model + R"(}, "data": {"type": "fake", "eval_samples": 0)" + data +
                               R"(}, "train": {"steps": 2, "precision": "f32", "batch_size": 4}})",
                           settings);
}

TEST(Fusions, AResNetGetsThePlainGradientsWithPaddingRecomputationAndStochasticDepth) {
  for (const bool is_lean : {false, true}) {
    const auto resnet = [&](bool fusions) {
      return job_of(R"("type": "resnet", "depth": 50, "width": 2)", R"(, "image_size": 64)",
                    {{"cuda.fusions", fusions},
                     {"train.batch_size", 17},
                     {"train.micro_batch_size", 9},
                     {"train.recompute", is_lean},
                     {"model.drop_path", is_lean ? 0.1 : 0}});
    };
    Started fused(resnet(true));
    Started plain(resnet(false));
    EXPECT_GE(count_in<ops::FoldNormGrad>(fused.plan), 8);
    EXPECT_EQ(count_in<ops::NormPool>(fused.plan), 1);
    EXPECT_GE(count_in<ops::DepthToSpace>(fused.plan), 1);
    EXPECT_EQ(count_in<ops::FoldNorm>(plain.plan), 0);
    expect_same_sums(fused, plain, 1e-2);
  }
}

TEST(Fusions, TransformersGetThePlainGradients) {
  for (const std::string type : {"gpt", "llama", "seq2seq"}) {
    const auto transformer = [&](bool fusions) {
      return job_of(R"("layers": 2, "heads": 2, "width": 16, "context": 12, "type": ")" + type + '"', "",
                    {{"cuda.fusions", fusions}, {"train.loss_chunk", 20}, {"optimizer.epsilon", 1e-3}});
    };
    Started fused(transformer(true));
    Started plain(transformer(false));
    EXPECT_EQ(count_in<ops::CrossEntropyWithGrad>(fused.plan), 3) << type;
    EXPECT_EQ(count_in<ops::LayerNormGradParameters>(fused.plan), 0) << type;
    expect_same_sums(fused, plain, 1e-4);
  }
}

TEST(Fp8, RoundsTheBlocksProductsButNotTheHead) {
  const auto llama = [&](bool fp8) {
    return job_of(R"("type": "llama", "layers": 2, "heads": 2, "width": 64, "context": 32)", "",
                  {{"train.fp8", fp8}, {"train.precision", "bf16"}, {"optimizer.epsilon", 1e-2}});
  };
  Started rounded(llama(true));
  Started plain(llama(false));
  EXPECT_EQ(count_in<ops::Fp8Product>(rounded.plan), 2 * 4 * 3);
  EXPECT_EQ(count_in<ops::Linear>(rounded.plan), 1);
  // A block's four weights, attention's output and attention's gradient have no kernel of ours to take their peaks.
  EXPECT_EQ(count_in<ops::Peak>(rounded.plan), 2 * 6);
  expect_same_sums(rounded, plain, 0.25);
}

TEST(Fp8, LeavesTheGramMatrixAloneAndGoesWithStateInBf16) {
  const Job resnet(job_of(
      R"("type": "resnet", "depth": 50)", R"(, "image_size": 224)",
      {{"cuda.fusions", true}, {"train.fp8", true}, {"train.precision", "bf16"}, {"train.state_precision", "bf16"}}));
  EXPECT_GT(count_in<ops::FoldNorm>(resnet.plan), 0);
  EXPECT_EQ(count_in<ops::Fp8Product>(resnet.plan), 0);
}

Work work_on_an_h100(const std::string& name, int64_t batch_size) {
  const cuda::CardTarget card(cuda::described_card("h100"), {});
  const Task task = make_task(shipped(name, {{"train.batch_size", batch_size}}), kAmpleMemory);
  return work_of_step(plan_within(task, card, {.precision = DType::kBF16}, card.card().usable_bytes()), card,
                      batch_size);
}

double gigabytes_of(const Work& work) {
  double bytes = 0;
  for (const auto& op : work.bytes_by_op) bytes += static_cast<double>(op.second);
  return bytes / 1e9;
}

TEST(Fusions, AJobIsCheckedWithTheCasesOfItsOwnRewritesAndOfNoOthers) {
  const cuda::CardTarget card(cuda::described_card("h100"), {});
  const auto cases_of = [&](const std::string& name, bool fp8) {
    const Task task = make_task(shipped(name, {{"train.fp8", fp8}}), kAmpleMemory);
    const JobPlan plan = plan_within(task, card, {.precision = DType::kBF16}, card.card().usable_bytes());
    selftest::Kernels unchecked = selftest::kernels_of({&plan.length_buckets.back().accumulate_and_reduce.graph});
    std::vector<std::string> names;
    for (const selftest::Selected& selected : selftest::select_cases(unchecked, card)) {
      names.push_back(selected.test_case->name);
      for (const std::string& kernel : selected.kernels) unchecked.erase(kernel);
    }
    EXPECT_THAT(unchecked, testing::IsEmpty()) << name;
    return names;
  };
  using testing::AllOf, testing::Contains, testing::Not, testing::StartsWith;
  EXPECT_THAT(cases_of("resnet50_fake", false),
              AllOf(Contains("fusions/gram_norm"), Contains("fusions/stem_pooling"), Not(Contains("fusions/gelu"))));
  EXPECT_THAT(cases_of("gpt2_fake", false),
              AllOf(Contains("fusions/gelu"), Not(Contains("fusions/gram_norm")), Not(Contains(StartsWith("fp8/")))));
  EXPECT_THAT(cases_of("gpt2_fake", true), AllOf(Contains("fp8/linear"), Contains("fp8/peak_of_gelu")));
}

TEST(Fusions, KeepTheStepsOfAnH100WithinTheirBudgets) {
  const Work resnet = work_on_an_h100("resnet50_fake", 256);
  EXPECT_LE(gigabytes_of(resnet), 73);
  EXPECT_LE(resnet.launches, 600);
  EXPECT_LE(gigabytes_of(work_on_an_h100("gpt2_fake", 64)), 160);
}

}  // namespace
}  // namespace lockstep::test
