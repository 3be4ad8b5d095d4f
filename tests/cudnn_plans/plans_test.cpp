#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <regex>
#include <set>

#include "backend/cuda/module/cudnn_graph.h"
#include "lockstep/core/error.h"
#include "lockstep/selftest/runner.h"
#include "lockstep/train/fit.h"
#include "support/files.h"
#include "support/stand_ins.h"

namespace lockstep::cuda {
namespace {

constexpr int64_t kAmpleMemory = int64_t{1} << 50;

struct Mode {
  const char* name;
  DType precision;
  Options options;
};

const std::array kModes{Mode{"f32", DType::kF32, {}}, Mode{"tf32", DType::kF32, {.tf32 = true}},
                        Mode{"bf16", DType::kBF16, {}},
                        Mode{"nondeterministic bf16", DType::kBF16, {.deterministic = false}}};

bool any_builds(const Candidates& candidates) {
  return std::ranges::any_of(candidates, [](const Candidate& candidate) { return candidate.build() != nullptr; });
}

/// The parameter names a file of the device properties that cuDNN reads.
class RealCudnn : public testing::TestWithParam<std::string> {
 protected:
  RealCudnn() {
    const std::string text = test::read_file(test::source_path("tests/cudnn_plans/" + GetParam() + ".json"));
    const nlohmann::json properties = nlohmann::json::parse(text);
    card = {properties["deviceName"], properties["deviceVer"].get<int>() / 10, properties["totalGlobalMem"]};
    device = {nullptr, card.compute_capability, {text.begin(), text.end()}};
  }

  void expect_plans(const Program& program, const Mode& mode) {
    for (const Node& node : program.graph.nodes) {
      const Types inputs = types_of(node.inputs);
      if (is_convolution(node.op)) {
        const ConvolutionLayout layout(node.op, inputs, types_of(node.outputs));
        const auto& [x, weight, y] = layout.operands;
        expect_plan(node.op, mode, layout,
                    fmt::format("{} by {}, stride {}, padding {}", to_string(x.padded), to_string(weight.padded),
                                layout.window.stride, layout.window.padding));
      } else if (is_attention(node.op)) {
        expect_attention_plan(node.op, inputs, mode);
      }
    }
  }

  /// Nearly all of the time goes into compiling attention's kernels, so a forward kernel is compiled only once. It is
  /// the same in every mode and for any number of samples, and its workspace does not grow with them.
  void expect_attention_plan(const Op& op, const Types& inputs, const Mode& mode) {
    const AttentionLayout layout(op, inputs, CardTarget(card, mode.options));
    if (!layout.obstacle.empty()) {
      if (mode.precision == DType::kBF16) obstacles.insert(layout.obstacle);
      return;
    }
    static const std::regex samples(R"(\[\d+,)");
    if (!layout.backward && !forward_kernels_.insert(std::regex_replace(layout.description(), samples, "[")).second)
      return;
    expect_plan(op, mode, layout, layout.description());
  }

  /// Every op that goes to cuDNN must have come up, or the test would prove nothing about it.
  void expect_all_ops_planned() const { EXPECT_THAT(ops_, testing::SizeIs(5)); }

  Card card;
  CudnnDevice device;
  std::set<std::string> obstacles;  ///< Why some attention in bf16 was kept from cuDNN.

 private:
  template <class Layout>
  void expect_plan(const Op& op, const Mode& mode, const Layout& layout, const std::string& shapes) {
    const std::string graph = fmt::format("{} {} in {}", op.name(), shapes, mode.name);
    if (!graphs_.insert(graph).second) return;
    ops_.emplace(op.name());
    SCOPED_TRACE(graph);
    EXPECT_NO_THROW(EXPECT_TRUE(any_builds(suggest_cudnn(device, mode.options, layout))));
  }

  std::set<std::string> graphs_;
  std::set<std::string> forward_kernels_;
  std::set<std::string> ops_;
};

TEST_P(RealCudnn, PlansEveryGraphOfEveryShippedConfig) {
  for (const auto& file : std::filesystem::directory_iterator(test::source_path("configs"))) {
    if (file.path().extension() != ".json") continue;
    SCOPED_TRACE(file.path().filename().string());
    std::vector<Setting> settings;
    for (const std::string& assignment : test::stand_ins(file.path().stem()))
      settings.push_back(parse_setting(assignment));
    const Task task = make_task(Config::load(file.path(), settings), kAmpleMemory);
    for (const Mode& mode : kModes) {
      const CardTarget target(card, mode.options);
      for (const Purpose purpose : {Purpose::kTraining, Purpose::kEvaluation}) {
        const JobPlan plan =
            plan_within(task, target, {.purpose = purpose, .precision = mode.precision}, card.usable_bytes());
        for (const Program* program : plan.programs()) {
          expect_plans(*program, mode);
        }
      }
    }
    const bool has_sparse_attention = task.config.family->name == std::string("reformer") ||
                                      task.config.family->name == std::string("graph_transformer");
    if (!has_sparse_attention) {
      EXPECT_THAT(obstacles, testing::IsEmpty());
    }
    obstacles.clear();
  }
  expect_all_ops_planned();
}

TEST_P(RealCudnn, PlansEveryGraphOfTheOpTable) {
  for (const selftest::Case& test_case : selftest::all_cases()) {
    SCOPED_TRACE(test_case.name);
    for (const Mode& mode : kModes) {
      const selftest::Example example(test_case.build, mode.precision);
      expect_plans(selftest::compile(example, CardTarget(card, mode.options)), mode);
    }
  }
  expect_all_ops_planned();
}

// At this size the grouped heads' gradients are a third of the workspace, which a small case would not show.
TEST_P(RealCudnn, PlansMistralsBackwardPassWithinItsWorkspace) {
  Types inputs(ops::AttentionGrad::kInputs);
  inputs[ops::AttentionGrad::kQueries] = {DType::kBF16, {2, 8192, (32 + 2 * 8) * 128}};
  const Op op(ops::AttentionGrad{{.heads = 32, .kv_heads = 8, .causal = true, .window = 4096}});
  expect_attention_plan(op, inputs, kModes.back());
  EXPECT_THAT(obstacles, testing::IsEmpty());
}

TEST_P(RealCudnn, RejectsAWrongGraph) {
  const TensorType x{DType::kBF16, {2, 8, 8, 16}};
  const TensorType weight{DType::kBF16, {16, 3, 3, 16}};
  const auto plan = [&](int stride) {
    return any_builds(
        suggest_cudnn(device, {}, ConvolutionLayout(Op(ops::Convolution{{3, stride, 1}}), {x, weight}, {x})));
  };
  EXPECT_TRUE(plan(1));
  EXPECT_THAT([&] { plan(2); }, testing::ThrowsMessage<Error>(testing::HasSubstr("BAD_PARAM")));
}

INSTANTIATE_TEST_SUITE_P(, RealCudnn, testing::Values("a100", "h100"), [](const auto& card) { return card.param; });

}  // namespace
}  // namespace lockstep::cuda
