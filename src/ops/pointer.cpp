#include "lockstep/ops/pointer.h"

#include "lockstep/graph/backward.h"

namespace lockstep::ops {

Types Point::infer(const InputTypes& in) const {
  const auto& [dtype, shape] = in.expect(kKeys, "keys", in.floating(kQueries, "queries", 3));
  in.expect(kLoyalty, "loyalty", {dtype, shape.with_back(1)});
  in.expect(kPrevious, "the previous choices", i32(shape.without_back()));
  return {{dtype, in.expect(kEdges, "edges", f32(shape.with_back(shape[1]))).shape}};
}

void Point::differentiate(Backward& backward) const {
  const auto gradients =
      backward.emit_all(PointGrad{}, backward.input(kQueries), backward.input(kKeys), backward.input(kLoyalty),
                        backward.input(kPrevious), backward.input(kEdges), backward.gradient(kLogits));
  for (const int slot : {kQueries, kKeys, kLoyalty}) backward.contribute(slot, gradients[slot]);
}

}  // namespace lockstep::ops
