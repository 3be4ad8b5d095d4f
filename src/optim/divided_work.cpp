// Shares the costly parts of an update among the ranks.

#include <algorithm>
#include <utility>

#include "lockstep/ops/elementwise.h"
#include "lockstep/ops/layout.h"
#include "lockstep/ops/reduction.h"
#include "lockstep/ops/views.h"
#include "optim/update.h"

namespace lockstep {
namespace {

Value zeros_of(const Scope& scope, const TensorType& type) {
  const Value zero = scope.emit(ops::Fill{{1, 1}, 0});
  return scope.emit(ops::Reshape{type.shape}, scope.emit(ops::Slice{0, type.shape.elements(), type.dtype}, zero));
}

/// Adds another rank's work to a graph that never runs, and returns the type of its result.
TensorType rehearse(const DividedWork& work, const TensorType& prepared, Graph& graph) {
  Builder builder{
      .states = work.scope.builder().states, .precision = work.scope.precision(), .graph = std::move(graph)};
  const Scope scope(builder, work.scope.path());
  const TensorType type = work.compute(scope, scope.emit(StateRef{0, prepared})).type;
  graph = std::move(builder.graph);
  return type;
}

/// A result, or the zeros that stand for it on the ranks that did not compute it.
struct DividedResult {
  const DividedWork* work;
  Value value;
};

}  // namespace

// The work is dealt out in rounds, in which each rank gets one piece. The pieces are sorted by cost, so those of a
// round take about equally long, and the ranks take them in reverse every other round. An all-reduce then spreads each
// result, exactly, since the other ranks add zeros. It runs beside the next round, so that the results of at most two
// rounds exist at once. A sharded model leaves no room for that, and spreads one result at a time.
void add_divided_work(std::vector<DividedWork> work, const UpdateRanks& ranks) {
  if (ranks.count == 1) {
    for (const DividedWork& piece : work) piece.finish(piece.compute(piece.scope, piece.prepare()));
    return;
  }
  std::ranges::stable_sort(work, std::greater{}, &DividedWork::cost);
  std::vector<DividedResult> sent;
  const auto finish_sent = [&] {
    for (DividedResult& result : sent) result.value = result.work->scope.emit(ops::AllReduceWait{}, result.value);
    for (const DividedResult& result : std::exchange(sent, {})) result.work->finish(result.value);
  };
  for (int64_t first = 0; first < std::ssize(work); first += ranks.count) {
    const bool is_reversed = first / ranks.count % 2 == 1;
    const int64_t own = first + (is_reversed ? ranks.count - 1 - ranks.rank : ranks.rank);
    const int64_t end = std::min(first + ranks.count, std::ssize(work));
    // Preparing may need all ranks, so none computes before the whole round is prepared.
    std::vector<Value> prepared;
    for (int64_t index = first; index < end; ++index) prepared.push_back(work[index].prepare());
    const Value computed = own < end ? work[own].compute(work[own].scope, prepared[own - first]) : Value{};
    finish_sent();
    for (int64_t index = first; index < end; ++index) {
      const DividedWork& piece = work[index];
      const Value result =
          index == own ? computed
                       : zeros_of(piece.scope, rehearse(piece, prepared[index - first].type, ranks.work_of_others));
      sent.push_back({&piece, piece.scope.emit(ops::AllReduceStart{}, result)});
      if (piece.scope.builder().policy.sharding.is_on()) finish_sent();
    }
  }
  finish_sent();
}

}  // namespace lockstep
