#include <algorithm>
#include <utility>

#include "compile/workbench.h"
#include "lockstep/compile/differentiate.h"
#include "lockstep/compile/simplify.h"

namespace lockstep {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsNan;

/// A device whose kernels all want the same workspace.
class FixedWorkspace final : public Target {
 public:
  explicit FixedWorkspace(int64_t bytes) : bytes_(bytes) {}

  std::string name() const override { return "fixed"; }
  std::string description() const override { return name(); }
  bool prefers_bf16() const override { return false; }
  int64_t workspace_bytes(const Node& /*node*/) const override { return bytes_; }
  int64_t reserve_bytes() const override { return 0; }

 private:
  int64_t bytes_;
};

class Planner : public GraphTest {};

TEST_F(Planner, AChainNeedsTwoValuesAndOneWorkspace) {
  const Value weight = input("weight", {16, 16});
  Value x = input("x", {16, 16});
  for (int layer = 0; layer < 10; ++layer) x = linear(x, weight);
  EXPECT_EQ(plan_memory(graph, FixedWorkspace(0), std::array{x}).arena_bytes, 2 * 1024);
  EXPECT_EQ(plan_memory(graph, FixedWorkspace(1), std::array{x}).arena_bytes, 2 * 1024 + kTensorAlignment);
}

TEST_F(Planner, OverwritesOnlyAnArenaValueThatDiesWithAllItsViews) {
  const Value state = input("x", {4});
  const Value viewed = gelu(state);
  const Value view = reshape(viewed, {2, 2});
  const Value dying = gelu(viewed);
  const Value result = gelu(dying);
  const Value after_result = gelu(result);
  const Value last = gelu(view);

  const Program program = plan({result, after_result, last});
  const auto place = [&](const Value& value) { return program.values[value.id]; };
  EXPECT_EQ(place(viewed).block, Block::kArena);
  EXPECT_EQ(place(view), place(viewed));
  EXPECT_NE(place(dying), place(viewed));
  EXPECT_EQ(place(result), place(dying));
  EXPECT_NE(place(after_result), place(result));
  EXPECT_EQ(place(last), place(viewed));
}

/// Grows a graph of [rows, width] values in which any value may be used at any later time, and differentiates it.
class RandomGraph : public Workbench {
 public:
  explicit RandomGraph(std::uint64_t seed) : random_{seed} {
    values_.push_back(parameter({kRows, 8}));
    for (int step = 0; step < 30; ++step) values_.push_back(grow(pick(values_)));

    std::vector<GradientSeed> seeds;
    for (const Value& output : {values_.back(), pick(values_), pick(values_)}) {
      results.push_back(output);
      seeds.push_back({output, fill(output.shape(), 0.5F)});
    }
    for (const Values& terms : differentiate(graph, seeds, parameters_)) {
      results.insert(results.end(), terms.begin(), terms.end());
    }
  }

  Values results;

 private:
  static constexpr int64_t kRows = 6;

  std::size_t below(std::size_t count) { return random_.draw(0, draws_++).word[0] % count; }

  /// Mostly a recent one, so that the graph is deep.
  Value pick(const Values& from) {
    const std::size_t reach = below(3) == 0 ? from.size() : std::min<std::size_t>(from.size(), 2);
    return from[from.size() - 1 - below(reach)];
  }

  Value pick_like(const Value& x) {
    Values alike;
    std::ranges::copy_if(values_, std::back_inserter(alike), [&](const Value& value) { return value.type == x.type; });
    return pick(alike);
  }

  Value parameter(const Shape& shape) {
    const Value value = input(to_string(shape), shape);
    if (below(4) > 0) parameters_.push_back(value);
    return value;
  }

  Value grow(const Value& x) {
    constexpr std::array<int64_t, 3> kWidths{8, 21, 40};
    const int64_t width = x.shape().back();
    switch (below(9)) {
      case 0:
        return gelu(x);
      case 1:
        return reshape(reshape(x, {width, kRows}), x.shape());
      case 2:
        return scope.emit(ops::StopGradient{}, x);
      case 3: {
        const Value gain = parameter({width});
        return scope.emit(ops::LayerNorm{0.1F}, x, gain, gain);
      }
      case 4: {
        const Value positions = scope.transfer("positions", i64({kRows}));
        return scope.emit(ops::Dropout{0.25F, {draws_}}, x, positions);
      }
      case 5:
      case 6:
        return linear(x, parameter({kWidths[below(kWidths.size())], width}));
      default:
        return add(x, pick_like(x));
    }
  }

  RandomStream random_;
  std::uint64_t draws_ = 0;
  Values values_;
  Values parameters_;
};

/// Keeping every value as a result leaves the planner nothing to share.
std::vector<Floats> run_without_reuse(const RandomGraph& random, int64_t& arena_bytes) {
  Values everything = random.results;
  for (const Node& node : random.graph.nodes) {
    std::ranges::copy_if(node.outputs, std::back_inserter(everything), [](const Value& value) { return bool{value}; });
  }
  const Program program = random.plan(everything);
  arena_bytes += program.arena_bytes;
  std::vector<Floats> results = random.run_unverified(program, /*poison=*/false);
  results.resize(random.results.size());
  return results;
}

TEST(RandomGraphs, VerifyAndGiveTheSameResultsWhenSimplifiedAndPacked) {
  int64_t unshared_bytes = 0;
  int64_t packed_bytes = 0;
  std::size_t fused_nodes = 0;
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    RandomGraph random(seed);
    const std::vector<Floats> expected = run_without_reuse(random, unshared_bytes);
    ASSERT_EQ(random.run(random.results), expected);
    packed_bytes += random.plan(random.results).arena_bytes;

    prune(random.graph, random.results);
    ASSERT_EQ(random.run(random.results), expected);

    const std::size_t composed_nodes = random.graph.nodes.size();
    fuse(random.graph, random.results);
    fused_nodes += composed_nodes - random.graph.nodes.size();
    const std::vector<Floats> fused = random.run(random.results);
    for (std::size_t index = 0; index < fused.size(); ++index) {
      float scale = 1;  // Fusion changes the order of rounding.
      for (const float value : expected[index]) scale = std::max(scale, std::abs(value));
      ASSERT_THAT(fused[index], testing::Pointwise(testing::FloatNear(1e-4F * scale), expected[index]));
    }
  }
  EXPECT_GT(fused_nodes, 100U);
  EXPECT_LT(packed_bytes, unshared_bytes * 2 / 3);
}

class Verifier : public GraphTest {
 protected:
  std::string verdict(const Program& program) const {
    return error_of([&] { verify(program, states.bytes()); });
  }
};

TEST_F(Verifier, CatchesFaultsInAPlan) {
  const Value x = input("x", {16, 16});
  const Value a = emit("a", Op(ops::Gelu{}), {x});
  const Value b = emit("b", Op(ops::Gelu{}), {x});
  const Value product = emit("product", Op(ops::Linear{}), {a, b});
  const Value view = emit("view", Op(ops::Reshape{{256}}), {product});
  const Value column = input("column", {256});
  const Values norm = (scope / "norm").emit_all(ops::LayerNorm{}, view, column, column);
  const Value last = fill({256});

  // The values lie apart, with room to spare, so that each fault below is the only one.
  Program sound = plan_memory(graph, FixedWorkspace(0), std::array{norm[0]});
  const Values in_arena{a, b, product, norm[0], norm[1], last};
  for (std::size_t index = 0; index < in_arena.size(); ++index) {
    sound.values[in_arena[index].id].offset = 2048 * static_cast<int64_t>(index);
  }
  sound.values[view.id] = sound.values[product.id];
  sound.arena_bytes = 16384;
  ASSERT_EQ(verdict(sound), "no error");

  const auto with_value_at = [&](const Value& value, int64_t offset, Block block = Block::kArena) {
    Program faulty = sound;
    faulty.values[value.id] = {block, offset, value.type.bytes()};
    return verdict(faulty);
  };
  const auto at = [&](const Value& value) { return sound.values[value.id].offset; };
  EXPECT_EQ(
      with_value_at(b, at(a) + 768),
      "product: the memory plan is wrong for linear: input 0 is overwritten, or not yet written, when it is read");
  EXPECT_THAT(with_value_at(product, at(b)), HasSubstr("linear: output 0 overlaps input 1"));
  EXPECT_THAT(with_value_at(view, 14336), HasSubstr("reshape: output 0 must lie where input 0 does"));
  EXPECT_THAT(with_value_at(norm[1], at(norm[0])), HasSubstr("layer_norm: two outputs overlap"));
  EXPECT_THAT(with_value_at(last, at(norm[0])), HasSubstr("a result is overwritten"));
  EXPECT_THAT(with_value_at(last, at(x), Block::kPersistent), HasSubstr("fill: output 0 overwrites state"));
  EXPECT_THAT(with_value_at(x, at(column), Block::kPersistent), HasSubstr("it is not where its state is"));
  EXPECT_THAT(with_value_at(a, sound.arena_bytes - 768), HasSubstr("gelu: a tensor lies outside its block"));
  EXPECT_THAT(with_value_at(a, -1024), HasSubstr("gelu: a tensor lies outside its block"));
  EXPECT_THAT(with_value_at(a, 4), HasSubstr("gelu: a tensor is not aligned"));
  EXPECT_THAT(error_of([&] { verify(sound, states.bytes() - 1); }), HasSubstr("outside its block"));

  const auto with_workspace_at = [&](const Value& output, int64_t offset) {
    Program faulty = sound;
    faulty.workspaces[graph.producers()[output.id]] = {Block::kArena, offset, 1};
    return verdict(faulty);
  };
  EXPECT_THAT(with_workspace_at(product, at(a)), HasSubstr("linear: input 0 overlaps the workspace"));
  EXPECT_THAT(with_workspace_at(product, at(product)), HasSubstr("linear: output 0 overlaps the workspace"));
  EXPECT_THAT(with_workspace_at(b, at(a)), HasSubstr("linear: input 0 is overwritten"));

  Program too_small = sound;
  too_small.values[a.id].bytes -= 4;
  EXPECT_THAT(verdict(too_small), HasSubstr("wrong size"));

  Program out_of_order = sound;
  std::swap(out_of_order.graph.nodes[2], out_of_order.graph.nodes[3]);
  EXPECT_THAT(verdict(out_of_order), HasSubstr("linear: input 1 is overwritten, or not yet written"));
}

TEST_F(Verifier, AllowsOverwritingOnlyAtTheSameAddress) {
  const Value x = fill({256});
  const Value y = gelu(x);
  Program program = plan();
  program.arena_bytes = 2048;
  ASSERT_EQ(program.values[y.id], program.values[x.id]);
  EXPECT_EQ(verdict(program), "no error");
  program.values[y.id].offset += kTensorAlignment;
  EXPECT_THAT(verdict(program), HasSubstr("gelu: output 0 overlaps input 0"));
}

TEST_F(Verifier, CatchesAReadOfAStatesOldVersion) {
  const Value old_total = input("total", {4});
  const Value term = fill({4});
  gelu(scope.emit(ops::Accumulate{}, old_total, term));
  gelu(scope.read(states.at("total")));
  EXPECT_EQ(verdict(plan()), "no error");
  emit("stale", Op(ops::Gelu{}), {old_total});
  EXPECT_THAT(verdict(plan()), HasSubstr("stale: the memory plan is wrong for gelu: input 0 is overwritten"));
}

TEST_F(Verifier, CatchesMisuseOfAnAllReduce) {
  const Value first = input("first", {4});
  const Value second = input("second", {4});
  const Value first_pending = scope.emit(ops::AllReduceStart{}, first);
  const Value second_pending = scope.emit(ops::AllReduceStart{}, second);
  const Graph in_flight = graph;
  const auto wait = [&](const Value& pending) { scope.emit(ops::AllReduceWait{}, pending); };

  wait(first_pending);
  gelu(scope.read(states.at("first")));
  EXPECT_THAT(verdict(plan()), HasSubstr("never waited for"));
  wait(second_pending);
  EXPECT_EQ(verdict(plan()), "no error");

  graph = in_flight;
  wait(second_pending);
  EXPECT_THAT(verdict(plan()), HasSubstr("does not wait for the oldest"));

  graph = in_flight;
  gelu(second_pending);
  EXPECT_THAT(verdict(plan()), HasSubstr("gelu: it touches a bucket during its all-reduce"));

  graph = in_flight;
  scope.read(states.at("first"));
  EXPECT_THAT(verdict(plan()), HasSubstr("touches a bucket"));
}

class Execution : public GraphTest {};

TEST_F(Execution, CopiesStepOverPadding) {
  states.declare({.name = "before", .type = f32({1})});
  const State& state = states.declare({.name = "padded", .type = f32({3, 3, 3}), .logical_shape = {2, 2, 2}});
  const State& rows = states.declare({.name = "rows", .type = f32({3, 2}), .logical_shape = {2, 2}});
  Executor executor(*backend, states.bytes(), 0);
  const Floats values{1, 2, 3, 4, 5, 6, 7, 8};
  const auto bytes = [&](std::size_t first, std::size_t count) {
    return std::as_bytes(std::span(values).subspan(first, count));
  };
  const auto stored = [&](const State& whole) {
    return read(executor, {Block::kPersistent, whole.offset, whole.type.bytes()});
  };

  executor.write(state, bytes(3, 5), 3);
  executor.write(state, bytes(0, 3));
  executor.write(rows, bytes(0, 4));
  EXPECT_EQ(stored(state), (Floats{1, 2, 0, 3, 4, 0, 0, 0, 0, 5, 6, 0, 7, 8, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}));
  EXPECT_EQ(stored(rows), (Floats{1, 2, 3, 4, 0, 0}));

  Floats middle(6);
  executor.read(state, std::as_writable_bytes(std::span(middle)), 1);
  EXPECT_EQ(middle, (Floats{2, 3, 4, 5, 6, 7}));

  EXPECT_EQ(error_of([&] { executor.write(state, bytes(0, 2), 7); }),
            "padded is f32[2,2,2] and has no 8 bytes from element 7");
  EXPECT_THAT(error_of([&] { executor.write(state, bytes(0, 1), -1); }), HasSubstr("from element -1"));
  EXPECT_THAT(error_of([&] { executor.write(state, bytes(0, 1).first(3)); }), HasSubstr("no 3 bytes"));
}

TEST_F(Execution, PoisonsEverythingButTheResults) {
  const Value x = fill({64, 64}, 2);
  const Value dead = add(x, x);
  const Value sum = emit("sum", Op(ops::ColumnSum{}), {dead});
  const Program program = plan({sum});
  const Region workspace = program.workspaces.back();
  ASSERT_GT(workspace.bytes, 0);

  for (const bool poison : {false, true}) {
    Executor executor(*backend, 0, program.arena_bytes, poison);
    executor.load(program)->run();
    EXPECT_THAT(read(executor, program.values[sum.id]), Each(256.0F));
    for (const Region& region : {program.values[dead.id], workspace}) {
      const Floats left = read(executor, region);
      EXPECT_EQ(std::ranges::count_if(left, [](float value) { return std::isnan(value); }),
                poison ? std::ssize(left) : 0);
    }
  }
}

TEST_F(Execution, PoisonExposesAReadOfMemoryThatIsDeadOrWasNeverWritten) {
  const Value zero = input("zero", {1}, {0});
  const Value dead = fill({1}, 7);
  const Value early = fill({1});
  const Value from_dead = add(early, zero);
  const Value late = fill({1});
  const Value from_unwritten = add(late, zero);
  Program program = plan({from_dead, from_unwritten});
  int64_t offset = 0;
  for (const Value& value : {dead, early, from_dead, late, from_unwritten}) {
    program.values[value.id].offset = std::exchange(offset, offset + kTensorAlignment);
  }
  program.arena_bytes = offset;

  // The two sums read their terms from memory that no node fills for them.
  program.values[early.id] = program.values[dead.id];
  for (const Value& unwritten : {late, early}) {
    const int index = graph.producers()[unwritten.id];
    program.graph.nodes[index].op = Op(StateRef{});
  }
  EXPECT_THAT(run_unverified(program, /*poison=*/false), ElementsAre(Floats{7}, Floats{0}));
  EXPECT_THAT(run_unverified(program, /*poison=*/true), Each(ElementsAre(IsNan())));
}

}  // namespace
}  // namespace lockstep
