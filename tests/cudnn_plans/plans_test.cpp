#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>

#include "backend/cuda/module/cudnn_graph.h"
#include "lockstep/core/error.h"
#include "lockstep/plan/memory_fitting.h"
#include "lockstep/selftest/runner.h"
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

/// The features of an attention problem for which cuDNN generates different code.
std::string kernel_of(const AttentionLayout& layout, const Options& options) {
  const formulas::AttentionGeometry& geometry = layout.geometry;
  return fmt::format("{} {} {} {} {} {} {} {} {}", layout.backward, layout.backward && options.deterministic,
                     geometry.causal, geometry.window > 0, geometry.group() > 1, layout.has(ops::Attention::kLengths),
                     layout.options.dropout > 0, round_up(geometry.depth, 64), layout.piece.heads < geometry.heads);
}

struct AttentionProblem {
  int64_t size = 0;
  std::string graph;
  Candidates candidates;
};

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

  /// cuDNN must accept each problem and suggest engines for it. Compiling an engine takes nearly all of a test's time,
  /// so expect_attention_built() does that only for the largest problem of each kernel.
  void expect_attention_plan(const Op& op, const Types& inputs, const Mode& mode) {
    const AttentionLayout layout(op, inputs, CardTarget(card, mode.options));
    if (!layout.obstacle.empty()) {
      if (mode.precision == DType::kBF16) obstacles.insert(layout.obstacle);
      return;
    }
    const std::string graph = fmt::format("{} {} in {}", op.name(), layout.description(), mode.name);
    if (!graphs_.insert(graph).second) return;
    ops_.emplace(op.name());
    SCOPED_TRACE(graph);
    Candidates candidates;
    EXPECT_NO_THROW(candidates = suggest_cudnn(device, mode.options, layout));
    EXPECT_FALSE(candidates.empty());

    const formulas::AttentionGeometry& geometry = layout.geometry;
    const int64_t size = geometry.samples * geometry.heads * geometry.queries * geometry.keys;
    AttentionProblem& largest = largest_of_kernel_[kernel_of(layout, mode.options)];
    if (size > largest.size) largest = {size, graph, candidates};
  }

  void expect_attention_built() const {
    for (const auto& [kernel, problem] : largest_of_kernel_)
      EXPECT_TRUE(any_builds(problem.candidates)) << problem.graph;
  }

  /// Every op that goes to cuDNN must have come up since the last call, or the test would prove nothing about it.
  void expect_all_ops_planned() { EXPECT_THAT(std::exchange(ops_, {}), testing::SizeIs(5)); }

  Card card;
  CudnnDevice device;
  std::set<std::string> obstacles;  ///< Why some attention in bf16 was kept from cuDNN.

 private:
  void expect_plan(const Op& op, const Mode& mode, const ConvolutionLayout& layout, const std::string& shapes) {
    const std::string graph = fmt::format("{} {} in {}", op.name(), shapes, mode.name);
    if (!graphs_.insert(graph).second) return;
    ops_.emplace(op.name());
    SCOPED_TRACE(graph);
    EXPECT_NO_THROW(EXPECT_TRUE(any_builds(suggest_cudnn(device, mode.options, layout))));
  }

  std::set<std::string> graphs_;
  std::map<std::string, AttentionProblem> largest_of_kernel_;
  std::set<std::string> ops_;
};

// One test for both, so that a kernel that they share is compiled once.
TEST_P(RealCudnn, PlansEveryGraphOfTheShippedConfigsAndTheOpTable) {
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

  for (const selftest::Case& test_case : selftest::all_cases()) {
    SCOPED_TRACE(test_case.name);
    for (const Mode& mode : kModes) {
      if (!test_case.runs_on(CardTarget(card, mode.options), mode.precision)) continue;
      const selftest::Example example(test_case.build, mode.precision);
      expect_plans(selftest::compile(example, CardTarget(card, mode.options)), mode);
    }
  }
  expect_attention_built();
  expect_all_ops_planned();
}

TEST_P(RealCudnn, PlansAResNetAndAGptInF16) {
  const Mode mode{"f16", DType::kF16, {}};
  for (const char* name : {"configs/smoke_resnet.json", "configs/gpt2_fake.json"}) {
    const Task task = make_task(Config::load(test::source_path(name)), kAmpleMemory);
    const JobPlan plan = plan_within(task, CardTarget(card, {}), {.precision = mode.precision}, card.usable_bytes());
    for (const Program* program : plan.programs()) expect_plans(*program, mode);
  }
  expect_attention_built();
  expect_all_ops_planned();
}

// At this size the grouped heads' gradients are a third of the workspace, which a small case would not show.
TEST_P(RealCudnn, PlansMistralsBackwardPassWithinItsWorkspace) {
  Types inputs(ops::AttentionGrad::kInputs);
  inputs[ops::AttentionGrad::kQueries] = {DType::kBF16, {2, 8192, (32 + 2 * 8) * 128}};
  const Op op(ops::AttentionGrad{{.heads = 32, .kv_heads = 8, .causal = true, .window = 4096}});
  expect_attention_plan(op, inputs, kModes.back());
  expect_attention_built();
  EXPECT_THAT(obstacles, testing::IsEmpty());
}

TEST_P(RealCudnn, PlansThePiecesOfLargeDeterministicAttentionWithinTheirWorkspace) {
  const auto expect_pieces = [&](const Op& op, const Shape& packed, bool padded) {
    Types inputs(ops::AttentionGrad::kInputs);
    inputs[ops::AttentionGrad::kQueries] = {DType::kBF16, packed};
    if (padded) inputs[ops::AttentionGrad::kLengths] = i32({packed[0]});
    const AttentionLayout layout(op, inputs, CardTarget(card, {}));
    SCOPED_TRACE(fmt::format("{} {}", op.name(), layout.description()));
    EXPECT_GT(layout.pieces(), 1);
    EXPECT_TRUE(any_builds(suggest_cudnn(device, {}, layout)));
  };
  // Llama 3 8B and 70B.
  for (const int heads : {32, 64}) {
    expect_pieces(Op(ops::AttentionGrad{{.heads = heads, .kv_heads = 8, .causal = true}}),
                  {1, 8192, (heads + 2 * 8) * 128}, /*padded=*/false);
  }
  // Dropout cuts the forward pass too, and with an odd length a piece's statistics are aligned only to a float.
  const ops::AttentionOptions dropping{.heads = 15, .dropout = 0.125F};
  for (const Op& op : {Op(ops::Attention{dropping}), Op(ops::AttentionGrad{dropping})}) {
    expect_pieces(op, {2, 8191, 3 * 15 * 64}, /*padded=*/true);
  }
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
