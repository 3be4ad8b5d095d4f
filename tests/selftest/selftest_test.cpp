#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <set>

#include "lockstep/backend/cpu/cpu_backend.h"
#include "lockstep/cluster/cluster.h"
#include "lockstep/core/bfloat16.h"
#include "lockstep/ops/all.h"
#include "lockstep/selftest/attention_case.h"
#include "lockstep/selftest/runner.h"

namespace lockstep::selftest {
namespace {

using cpu::Isa;
using testing::ElementsAre;
using testing::IsEmpty;

constexpr std::array kIsas{Isa::kBaseline, Isa::kAvx2, Isa::kAvx512};

std::unique_ptr<Backend> cpu_backend(const cpu::Options& options = {}) {
  static const Cluster cluster;
  return cpu::make_backend(options, cluster);
}

const Case& find_case(const std::string& name) {
  for (const Case& test_case : all_cases()) {
    if (test_case.name == name) return test_case;
  }
  fail("no case is named {}", name);
}

class CpuTable : public testing::TestWithParam<std::tuple<Isa, int>> {};

TEST_P(CpuTable, MatchesTheReference) {
  const auto [isa, threads] = GetParam();
  if (isa > cpu::best_isa()) GTEST_SKIP() << "this CPU has no " << to_string(isa);
  const auto backend = cpu_backend({threads, isa});
  // f16 is emulated around the f32 kernels, so one number of threads is enough for it.
  for (const DType precision : {DType::kF32, DType::kBF16, DType::kF16}) {
    if (precision == DType::kF16 && threads == 1) continue;
    for (const Case& test_case : all_cases()) {
      SCOPED_TRACE(test_case.name + " in " + to_string(precision));
      std::vector<Deviation> deviations;
      EXPECT_NO_THROW(deviations = check(*backend, test_case, precision));
      EXPECT_FALSE(deviations.empty());
      for (const Deviation& deviation : deviations) EXPECT_TRUE(deviation.acceptable()) << to_string(deviation);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Selftest, CpuTable, testing::Combine(testing::ValuesIn(kIsas), testing::Values(1, 3)),
                         [](const auto& info) {
                           return fmt::format("{}_threads_{}", to_string(std::get<0>(info.param)),
                                              std::get<1>(info.param));
                         });

struct Estimate {
  double slope = 0;
  double noise = 0;  ///< What rounding the outputs to doubles may add.
};

/// The slope of the sum of outputs times their gradients, along `direction` in one input.
Estimate central_difference(const Example& example, const References& references, const Tensors& inputs,
                            const std::string& name, const std::vector<double>& direction) {
  constexpr double kStep = 1e-7;
  const auto moved_by = [&](double step) {
    Tensors moved = inputs;
    std::vector<double>& values = moved.at(name);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] += step * direction[i];
    return evaluate(example, moved, references);
  };
  const Tensors ahead = moved_by(kStep);
  const Tensors behind = moved_by(-kStep);

  Estimate estimate;
  for (const Example::Output& output : example.outputs()) {
    if (!output.gradient) continue;
    const std::vector<double>& gradient = inputs.at(gradient_name(output.name));
    const std::vector<double>& after = ahead.at(output.name);
    const std::vector<double>& before = behind.at(output.name);
    for (std::size_t i = 0; i < gradient.size(); ++i) {
      if (!std::isfinite(after[i]) || after[i] == before[i]) continue;
      estimate.slope += gradient[i] * (after[i] - before[i]) / (2 * kStep);
      estimate.noise += std::abs(gradient[i] * after[i]) * 0x1p-50 / kStep;
    }
  }
  return estimate;
}

TEST(Reference, GradientsMatchFiniteDifferences) {
  const auto backend = cpu_backend();
  for (const Case& test_case : all_cases()) {
    const Example example(test_case.build, DType::kF32);
    const References references = references_for(test_case, *backend, DType::kF32);
    const Tensors inputs = example.draw_inputs();
    const Tensors results = evaluate_with_gradients(example, inputs, references);
    for (const Example::Input& input : example.inputs()) {
      if (!input.differentiated) continue;
      const std::string& name = input.state->name;
      const std::vector<double>& gradient = results.at(gradient_name(name));

      // The direction scrambles each value, so equal values move together and max-pool's ties stay ties.
      std::vector<double> direction;
      double slope = 0;
      double squares = 0;
      for (const double value : inputs.at(name)) {
        const double partial = gradient[direction.size()];
        direction.push_back(std::isfinite(value) ? std::cos(12345.678 * value) : 0);
        slope += partial * direction.back();
        squares += partial * partial;
      }
      const Estimate estimate = central_difference(example, references, inputs, name, direction);
      EXPECT_NEAR(estimate.slope, slope, 1e-5 * std::sqrt(squares) + estimate.noise) << test_case.name << ": " << name;
    }
  }
}

template <class... Ops>
std::vector<Op> one_of_each(ops::OpList<Ops...> /*list*/) {
  return {Op(Ops{})...};
}

std::string overwriting(const Op& op, const Alias& alias, bool in_place) {
  return fmt::format("{}: output {} {} input {}", op.name(), alias.output, in_place ? "over" : "beside", alias.input);
}

std::string with_addend(const Op& op, bool present) {
  return fmt::format("{} {} an addend", op.name(), present ? "with" : "without");
}

TEST(Table, RunsEveryOpWithAndWithoutItsAddendAndEachOverwrite) {
  std::set<std::string> missing;
  for (const Op& op : one_of_each(ops::AllOps{})) {
    missing.emplace(op.name());
    for (const bool either : {false, true}) {
      if (op.addend_slot()) missing.insert(with_addend(op, either));
      for (const Alias& alias : op.aliases()) {
        if (alias.kind == Alias::Kind::kMayOverwrite) missing.insert(overwriting(op, alias, either));
      }
    }
  }

  const auto backend = cpu_backend();
  for (const Case& test_case : all_cases()) {
    for (const Placement placement : kPlacements) {
      const Program program = compile(
          Example(test_case.build, test_case.multiplies_in_fp8 ? DType::kBF16 : DType::kF32, placement), *backend);
      for (const Node& node : program.graph.nodes) {
        missing.erase(std::string(node.op.name()));
        if (const auto slot = node.op.addend_slot()) missing.erase(with_addend(node.op, node.inputs[*slot].id >= 0));
        for (const Alias& alias : node.op.aliases()) {
          const Value& input = node.inputs[alias.input];
          if (!input) continue;
          const bool in_place = program.values[input.id] == program.values[node.outputs[alias.output].id];
          missing.erase(overwriting(node.op, alias, in_place));
        }
      }
    }
  }
  EXPECT_THAT(missing, IsEmpty());
}

std::vector<std::string> rejected(Backend& backend, const Case& test_case, DType precision) {
  std::vector<std::string> tensors;
  for (const Deviation& deviation : check(backend, test_case, precision)) {
    if (!deviation.acceptable()) tensors.push_back(deviation.tensor);
  }
  return tensors;
}

/// The case, with the first output of one op's reference changed.
Case with_wrong_reference(const std::string& name, std::string_view op, void (*spoil)(Reals&)) {
  Case wrong = find_case(name);
  wrong.adapt = [=](References& references, Backend& /*backend*/, DType /*precision*/) {
    references[op] = [right = references.at(op), spoil](Call& call) {
      right(call);
      spoil(call.out[0]);
    };
  };
  return wrong;
}

TEST(Runner, RejectsSmallErrors) {
  const auto backend = cpu_backend();
  const Case scaled = with_wrong_reference("gelu/large", ops::Gelu::kName, [](Reals& y) {
    for (Real& element : y) element = element * 1.00002;
  });
  EXPECT_THAT(rejected(*backend, scaled, DType::kF32), ElementsAre("y", "dx"));

  const Case one_ulp = with_wrong_reference(
      "add/large", ops::Add::kName, [](Reals& y) { y.back() += std::ldexp(1.5, std::ilogb(y.back().value) - 7); });
  EXPECT_THAT(rejected(*backend, one_ulp, DType::kBF16), ElementsAre("y"));

  const Case nan = with_wrong_reference("fill/one", ops::Fill::kName, [](Reals& y) { y[0] = std::nan(""); });
  EXPECT_THAT(rejected(*backend, nan, DType::kF32), ElementsAre("y"));

  const Case integer = with_wrong_reference("iota/large", ops::Iota::kName, [](Reals& y) { y.back() += 1e-3; });
  EXPECT_THAT(rejected(*backend, integer, DType::kF32), ElementsAre("y"));
}

/// The CPU backend, with a fault in the launches that it is given.
class FaultyBackend final : public Backend {
 public:
  explicit FaultyBackend(void (*spoil)(std::vector<Launch>&)) : spoil_(spoil) {}

  std::string name() const override { return "faulty"; }
  std::string description() const override { return name(); }
  bool prefers_bf16() const override { return false; }
  int64_t workspace_bytes(const Node& node) const override { return cpu_->workspace_bytes(node); }
  int64_t reserve_bytes() const override { return 0; }
  DeviceMemory allocate(int64_t bytes) override { return cpu_->allocate(bytes); }
  void upload(std::byte* to, std::span<const std::byte> from) override { cpu_->upload(to, from); }
  void download(std::span<std::byte> to, const std::byte* from) override { cpu_->download(to, from); }

  std::unique_ptr<Executable> load(std::vector<Launch> launches) override {
    spoil_(launches);
    return cpu_->load(std::move(launches));
  }

 private:
  std::unique_ptr<Backend> cpu_ = cpu_backend();
  void (*spoil_)(std::vector<Launch>&);
};

TEST(Runner, RejectsAFaultyBackend) {
  FaultyBackend no_bias_gradient([](std::vector<Launch>& launches) {
    std::erase_if(launches, [](const Launch& launch) { return launch.op.as<ops::ColumnSum>() != nullptr; });
  });
  EXPECT_THAT(rejected(no_bias_gradient, find_case("linear/residual"), DType::kF32), ElementsAre("dbias"));

  FaultyBackend other_backward_mask([](std::vector<Launch>& launches) {
    for (Launch& launch : launches) {
      if (launch.op.as<ops::AttentionGrad>() == nullptr) continue;
      ops::AttentionGrad op = *launch.op.as<ops::AttentionGrad>();
      ++op.options.random.key;
      launch.op = Op(op);
    }
  });
  EXPECT_THAT(rejected(other_backward_mask, find_case("attention/dropout_full"), DType::kBF16), ElementsAre("dqkv"));

  FaultyBackend no_dropout([](std::vector<Launch>& launches) {
    for (Launch& launch : launches) {
      if (const auto* op = launch.op.as<ops::Attention>()) {
        launch.op = Op(ops::Attention{{op->options.heads}});
      }
    }
  });
  EXPECT_THROW(check(no_dropout, find_case("attention/dropout_full"), DType::kF32), Error);
}

TEST(AttentionDropout, MasksFollowTheSampleAndAreOtherwiseIndependent) {
  constexpr int64_t kLength = 70;
  constexpr int64_t kHead = kLength * kLength;
  const auto backend = cpu_backend();
  const auto recover = [&](std::uint64_t key, const std::vector<double>& positions) {
    const ops::AttentionOptions options{.heads = 2, .dropout = 0.5F, .random = {key}};
    return AttentionCase{.options = options, .samples = 2, .queries = kLength, .depth = 32, .positions = positions}
        .recover_mask(*backend, DType::kF32);
  };
  const std::vector<bool> mask = recover(1, {5, 6});
  const auto agreement = [&](const std::vector<bool>& other, int64_t shift) {
    double same = 0;
    for (int64_t i = 0; i < kHead; ++i) same += mask[i] == other[i + shift] ? 1 : 0;
    return same / kHead;
  };

  EXPECT_EQ(agreement(recover(1, {9, 5}), 2 * kHead), 1);
  const double noise = 5 * 0.5 / kLength;
  EXPECT_NEAR(agreement(recover(2, {5, 6}), 0), 0.5, noise);
  for (const int64_t shift : {int64_t{1}, int64_t{64}, kLength, 64 * kLength, kHead, 2 * kHead}) {
    EXPECT_NEAR(agreement(mask, shift), 0.5, noise) << "shifted by " << shift;
  }
}

bool same_bits(const std::vector<double>& a, const std::vector<double>& b) {
  return a.size() == b.size() && std::memcmp(a.data(), b.data(), a.size() * sizeof(double)) == 0;
}

TEST(UpdateOps, GiveTheSameBitsOnEveryIsaAndThreadCount) {
  int cases = 0;
  for (const Case& test_case : all_cases()) {
    if (!test_case.name.starts_with("update/")) continue;
    ++cases;
    const Example example(test_case.build, DType::kBF16);
    const Tensors inputs = example.draw_inputs();
    const Tensors expected = execute(*cpu_backend({1, Isa::kBaseline}), example, inputs);
    for (const Isa isa : kIsas) {
      if (isa > cpu::best_isa()) continue;
      for (const int threads : {1, 2, 3}) {
        const auto backend = cpu_backend({threads, isa});
        for (const auto& [name, actual] : execute(*backend, example, inputs)) {
          EXPECT_TRUE(same_bits(actual, expected.at(name)))
              << test_case.name << ": " << name << " on " << backend->description();
        }
      }
    }
  }
  EXPECT_GT(cases, 0);
}

TEST(UpdateOps, LeaveWorkingWeightsEqualToTheRoundedMasters) {
  for (const char* name : {"update/sgd_nesterov_large", "update/adamw_large"}) {
    const Example example(find_case(name).build, DType::kBF16);
    Tensors results = execute(*cpu_backend(), example, example.draw_inputs());
    for (double& weight : results.at("weight")) weight = to_float(to_bfloat16(static_cast<float>(weight)));
    EXPECT_TRUE(same_bits(results.at("working"), results.at("weight"))) << name;
  }
}

}  // namespace
}  // namespace lockstep::selftest
