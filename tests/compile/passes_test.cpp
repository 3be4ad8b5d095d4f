#include "compile/workbench.h"
#include "lockstep/compile/buckets.h"
#include "lockstep/compile/collectives.h"
#include "lockstep/compile/differentiate.h"
#include "lockstep/compile/simplify.h"
#include "lockstep/compile/step_sums.h"

namespace lockstep {
namespace {

using testing::ElementsAre;
using Names = std::vector<std::string>;

class Shapes : public GraphTest {};

TEST_F(Shapes, ErrorsNameTheLayerTheExpectationAndTheFact) {
  const Value x = input("x", {2, 4, 4, 3});
  const Value matrix = input("matrix", {5, 7});
  const Value channel = input("channel", {3});
  const Value filter = input("filter", {8, 7, 7, 3});
  const Value rows = scope.transfer("rows", i32({1}));
  const Scope layer = scope / "stage2" / "block0";
  const std::size_t nodes = graph.nodes.size();

  EXPECT_EQ(error_of([&] { layer.emit(ops::BatchNorm{}, x, channel, channel, rows, matrix); }),
            "stage2.block0: residual must be f32[2,4,4,3], got f32[5,7]");
  EXPECT_EQ(error_of([&] { layer.emit(ops::Linear{}, x, matrix); }),
            "stage2.block0: the weight must be f32[5,3], got f32[5,7]");
  EXPECT_EQ(error_of([&] { layer.emit(ops::LayerNorm{}, x); }), "stage2.block0: the gain must be f32[3], got nothing");
  EXPECT_EQ(error_of([&] { layer.emit(ops::Gelu{}, rows); }),
            "stage2.block0: the input must be an f32, bf16 or f16 tensor, got i32[1]");
  EXPECT_EQ(error_of([&] { layer.emit(ops::GlobalAveragePool{}, matrix); }),
            "stage2.block0: the input must have 4 axes, got f32[5,7]");
  EXPECT_EQ(error_of([&] { layer.emit(ops::Convolution{{.size = 7}}, x, filter); }),
            "stage2.block0: a 7x7 window does not fit in [2,4,4,3]; use larger images");
  EXPECT_EQ(error_of([&] { layer.emit(ops::Reshape{{36}}, matrix); }),
            "stage2.block0: f32[5,7] cannot be seen as [36]");
  EXPECT_EQ(error_of([&] { layer.emit(ops::Gelu{}, x, x); }), "stage2.block0: gelu takes 1 inputs, got 2");
  EXPECT_EQ(graph.nodes.size(), nodes);
}

class Differentiate : public GraphTest {
 protected:
  /// The terms of each source's gradient, for the loss sum(y).
  std::vector<Values> gradients(const Value& y, const Values& sources) {
    const std::array seeds{GradientSeed{y, fill(y.shape())}};
    return differentiate(graph, seeds, sources);
  }
};

TEST_F(Differentiate, SumsTheUsesOfAValue) {
  const Value x = input("x", {1, 1}, {2});
  const Value weight = input("weight", {1, 1}, {5});
  const Value shared = linear(x, weight);
  const Value twice = add(shared, shared);
  const Value square = linear(shared, shared);
  const Values terms = gradients(add(twice, square), {x}).front();
  EXPECT_THAT(run(terms), ElementsAre(Floats{(2 + 2 * 10) * 5}));
}

TEST_F(Differentiate, LeavesATermForEachUseOfAParameter) {
  const Value x = input("x", {1, 2}, {1, 2});
  const Value weight = input("weight", {2, 2}, {1, 2, 3, 4});
  const Value hidden = linear(x, weight);
  const Values terms = gradients(linear(hidden, weight), {weight}).front();
  EXPECT_THAT(run(terms), ElementsAre(Floats{5, 11, 5, 11}, Floats{4, 8, 6, 12}));
}

TEST_F(Differentiate, PassesThroughAReshapeButNotAStopGradient) {
  const Value x = input("x", {2}, {3, 4});
  const Value unreached = input("unreached", {1, 2});
  const Value row = reshape(x, {1, 2});
  const Value stopped_row = scope.emit(ops::StopGradient{}, row);
  const Value square = linear(row, stopped_row);
  const Value stopped = scope.emit(ops::StopGradient{}, unreached);
  const Value constant = linear(stopped, stopped);
  const std::vector<Values> terms = gradients(add(square, constant), {x, unreached});
  EXPECT_THAT(run(terms[0]), ElementsAre(Floats{3, 4}));
  EXPECT_EQ(terms[0].front().shape(), x.shape());
  EXPECT_TRUE(terms[1].empty());
}

TEST_F(Differentiate, NeedsARuleOnlyWhereAGradientFlows) {
  const Value x = input("x", {2, 1}, {3, 4});
  const Value stopped = scope.emit(ops::StopGradient{}, x);
  const Value constant = emit("teacher", Op(ops::ColumnSum{}), {stopped});
  const Value weight = reshape(constant, {1, 1});
  EXPECT_THAT(run(gradients(linear(x, weight), {x}).front()), ElementsAre(Floats{7, 7}));

  const Value sum = emit("head.sum", Op(ops::ColumnSum{}), {x});
  EXPECT_EQ(error_of([&] { gradients(sum, {x}); }), "head.sum: column_sum has no gradient");
}

TEST_F(Differentiate, FrozenLayersCostNothingAfterPruning) {
  const Value x = input("x", {3, 4});
  const Value below = input("below", {4, 4});
  const Value trained = input("trained", {4, 4});
  const Value above = input("above", {4, 4});
  Value y = x;
  for (const Value& weight : {below, trained, above}) y = linear(y, weight);
  const Values terms = gradients(y, {trained}).front();
  prune(graph, terms);
  EXPECT_EQ(kernels(), (Names{"linear", "fill", "linear_grad_input", "linear_grad_weight"}));
}

class Simplify : public GraphTest {};

TEST_F(Simplify, PruneKeepsResultsAndUpdatesOnly) {
  const Value x = input("x", {2, 2});
  const Value total = input("total", {2, 2});
  const Value result = gelu(x);
  gelu(linear(result, x));
  const Value term = add(x, x);
  scope.emit(ops::Accumulate{}, total, term);

  prune(graph, std::array{result});
  EXPECT_EQ(kernels(), (Names{"gelu", "add", "accumulate"}));
  prune(graph);
  EXPECT_EQ(kernels(), (Names{"add", "accumulate"}));
}

TEST_F(Simplify, FusedResidualBlocksEqualComposedOnes) {
  const Value weight = input("weight", {9, 9});
  const Value gain = input("gain", {9});
  Value x = input("x", {5, 9});
  x = linear(x, weight);
  for (int block = 0; block < 2; ++block) {
    const Value normalized = scope.emit(ops::LayerNorm{}, x, gain, gain);
    const Value branch = linear(normalized, weight);
    x = block == 0 ? add(x, branch) : add(branch, x);
  }
  const std::array seeds{GradientSeed{x, input("dy", x.shape())}};
  Values results = differentiate(graph, seeds, std::array{weight}).front();
  results.push_back(x);
  prune(graph, results);
  EXPECT_EQ(std::ranges::count(kernels(), "add"), 4);
  const std::vector<Floats> composed = run(results);

  fuse(graph, results);
  EXPECT_EQ(std::ranges::count(kernels(), "add"), 0);
  const std::vector<Floats> fused = run(results);
  for (std::size_t index = 0; index < results.size(); ++index) {
    EXPECT_THAT(fused[index], testing::Pointwise(testing::FloatNear(1e-5F), composed[index]));
  }
}

TEST_F(Simplify, FuseLeavesAnAddThatItCannotAbsorb) {
  const Value x = input("x", {2, 2});
  Values results;
  const auto keep_sum = [&](const Value& left, const Value& right) { results.push_back(add(left, right)); };

  const Value also_a_result = linear(x, x);
  results.push_back(also_a_result);
  keep_sum(x, also_a_result);

  const Value read_again = linear(x, x);
  keep_sum(x, read_again);
  results.push_back(gelu(read_again));

  const Value doubled = linear(x, x);
  keep_sum(doubled, doubled);

  const Value before_the_other_term = linear(x, x);
  keep_sum(before_the_other_term, gelu(x));

  keep_sum(x, emit("linear", Op(ops::Linear{}), {x, x, {}, x}));

  const Names before = kernels();
  fuse(graph, results);
  EXPECT_EQ(kernels(), before);
}

/// Summands that are listed in another order than they complete in. "shared" starts first and ends last.
class StepSums : public GraphTest {
 protected:
  StepSums() {
    const Value x = input("x", {2}, {1, 2});
    const Value shared_early = add(x, x);
    const Value first = fill({100}, 3);
    const Value second = fill({1}, 4);
    const Value shared_late = add(shared_early, x);
    sums =
        accumulate(graph, states, {{"shared", {shared_late, shared_early}}, {"second", {second}}, {"first", {first}}});
  }

  /// The offset and size of each bucket, in order.
  std::vector<std::pair<int64_t, int64_t>> buckets() const {
    const Program program = plan();
    verify(program, states.bytes());
    std::vector<std::pair<int64_t, int64_t>> found;
    for (const Node& node : graph.nodes) {
      if (node.op.as<ops::AllReduceStart>() == nullptr) continue;
      const Region& region = program.values[node.inputs.front().id];
      found.emplace_back(region.offset - sums.front()->offset, region.bytes);
    }
    return found;
  }

  void reduce_in(int64_t least_bytes, int64_t most_bytes) {
    std::vector<GradientBucket> all;
    for (const StateRef& span : cut_into_buckets(span_of(sums), 64, least_bytes, most_bytes)) all.push_back({span});
    reduce_buckets(graph, all);
  }

  std::vector<const State*> sums;
};

TEST(Collectives, AWaitTakesTheWaitsForOlderOnesWithIt) {
  Graph graph;
  const auto start = [&](const char* path) {
    return Emitter{graph, path}(ops::AllReduceStart{}, Emitter{graph, path}(ops::Fill{{1}, 0}));
  };
  const std::vector pending{start("a"), start("b"), start("c")};
  Emitter{graph, "b"}(ops::AllReduceWait{}, pending[1]);
  Emitter{graph, "work"}(ops::Fill{{1}, 0});
  Emitter{graph, "c"}(ops::AllReduceWait{}, pending[2]);
  Emitter{graph, "a"}(ops::AllReduceWait{}, pending[0]);
  wait_in_order(graph);
  Names order;
  for (const Node& node : std::span(graph.nodes).subspan(6)) order.push_back(node.path);
  EXPECT_EQ(order, (Names{"a", "b", "work", "c"}));
}

TEST_F(StepSums, LieInOrderOfCompletionAndTakeEachTermAtOnce) {
  Names order;
  for (const State* sum : sums) order.push_back(sum->name);
  EXPECT_EQ(order, (Names{"first", "second", "shared"}));
  EXPECT_EQ(span_of(sums).offset, sums[0]->offset);
  EXPECT_EQ(span_of(sums).type.bytes(), 512 + 256 + 8);
  EXPECT_EQ(kernels(), (Names{"add", "accumulate", "fill", "accumulate", "fill", "accumulate", "add", "accumulate"}));
}

TEST_F(StepSums, AddUpOverMicroBatchesUntilRestarted) {
  reduce_in(256, 256);
  const Program program = plan();
  Executor executor(*backend, states.bytes(), program.arena_bytes, /*poison_dead_memory=*/true);
  write_inputs(executor);
  const auto executable = executor.load(program);
  const auto totals_after = [&](std::int32_t restart) {
    executor.write_scalar(states.at(kRestartSums), restart);
    executable->run();
    return Floats{executor.read_scalar<float>(*sums[0], 99), executor.read_scalar<float>(*sums[2], 1)};
  };
  EXPECT_EQ(totals_after(1), (Floats{3, 10}));
  EXPECT_EQ(totals_after(0), (Floats{6, 20}));
  EXPECT_EQ(totals_after(1), (Floats{3, 10}));
}

TEST_F(StepSums, EachBucketStartsRightAfterItsLastWriter) {
  reduce_in(256, 512);
  EXPECT_THAT(buckets(), ElementsAre(std::pair(0, 256), std::pair(256, 512), std::pair(768, 8)));
  EXPECT_EQ(kernels(), (Names{"add", "accumulate", "fill", "accumulate", "all_reduce_start", "fill", "accumulate",
                              "all_reduce_start", "add", "accumulate", "all_reduce_start", "all_reduce_wait",
                              "all_reduce_wait", "all_reduce_wait"}));
}

TEST_F(StepSums, OneBucketMayHoldAll) {
  reduce_in(kMebibyte, kMebibyte);
  EXPECT_THAT(buckets(), ElementsAre(std::pair(0, 776)));
}

TEST_F(GraphTest, AProductAddsItsTermToTheTotalItself) {
  const Value x = input("x", {1, 2}, {1, 2});
  const Graph start = graph;
  for (const bool only_turn : {true, false}) {
    graph = start;
    const Values terms{emit("first", Op(ops::LinearGradWeight{}), {x, x}),
                       emit("second", Op(ops::LinearGradWeight{}), {x, x})};
    const State& total = *accumulate(graph, states, {{"total", terms}}, only_turn).front();
    prune(graph);
    EXPECT_EQ(kernels().size(), only_turn ? 2 : 3);

    const Program program = plan();
    verify(program, states.bytes());
    Executor executor(*backend, states.bytes(), program.arena_bytes);
    write_inputs(executor);
    for (const std::int32_t restart : {1, 1, only_turn ? 1 : 0}) {
      executor.write_scalar(states.at(kRestartSums), restart);
      executor.load(program)->run();
    }
    EXPECT_EQ(executor.read_scalar<float>(total, 3), only_turn ? 8 : 16);
  }
}

}  // namespace
}  // namespace lockstep
