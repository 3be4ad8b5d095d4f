#include "lockstep/ops/pointer.h"

#include "selftest/families.h"

namespace lockstep::selftest {
namespace {

using ops::Point;

void point(Call& call) {
  const Shape& shape = call.shape(Point::kQueries);
  const int64_t nodes = shape[1];
  for (int64_t from = 0; from < shape.rows(); ++from) {
    for (int64_t column = 0; column < nodes; ++column) {
      const int64_t to = from / nodes * nodes + column;
      Real logit = call.integer(Point::kPrevious, from) == column ? call.in[Point::kLoyalty][from] : 0;
      for (int64_t d = 0; d < shape[2]; ++d)
        logit += call.in[Point::kQueries][from * shape[2] + d] * call.in[Point::kKeys][to * shape[2] + d];
      call.out[Point::kLogits][from * nodes + column] =
          call.integer(Point::kEdges, to * nodes + from % nodes) != 0 ? logit : Point::kNoEdge;
    }
  }
}

/// Beside kNoEdge no error in another logit would show, so one case has every edge.
auto point_case(const Shape& shape, const Filler& edges) {
  return [=](Example& example) {
    const Value queries = example.variable("queries", example.working(shape));
    const Value keys = example.variable("keys", example.working(shape));
    const Value loyalty = example.variable("loyalty", example.working(shape.with_back(1)));
    const Value previous = example.input("previous", i32(shape.without_back()), cycle({2, -1, 0, 4, 4, 1}));
    example.seed("logits", example.emit(Op(Point{}), {queries, keys, loyalty, previous,
                                                      example.input("edges", f32(shape.with_back(shape[1])), edges)}));
  };
}

}  // namespace

void add_pointer(Table& table) {
  table.define(Point::kName, point);
  table.add("pointer/all_edges", point_case({3, 7, 19}, cycle({1})));
  table.add("pointer/some_edges", point_case({2, 13, 5}, integers_below(2)));
}

}  // namespace lockstep::selftest
