#include "lockstep/ops/rotary.h"

#include "lockstep/graph/backward.h"

namespace lockstep::ops {
namespace {

/// The type of a token's `to` heads, given a tensor with `from` of them.
TensorType with_heads(const InputTypes& in, int slot, int angles_slot, int from, int to) {
  const TensorType& angles = in.expect(angles_slot, "the angles", f32(in[angles_slot].shape));
  const DType dtype = in.floating(slot, "the heads").dtype;
  in.expect(slot, "the heads", {dtype, angles.shape.with_back(from * angles.shape.back())});
  return {dtype, angles.shape.with_back(to * angles.shape.back())};
}

}  // namespace

Types RotaryAngles::infer(const InputTypes& in) const {
  return {f32(in.expect(kPlaces, "places", i32(in[kPlaces].shape)).shape.appended(2 * pairs))};
}

Types Rotary::infer(const InputTypes& in) const { return {with_heads(in, kX, kAngles, heads.before(), heads.after())}; }

void Rotary::differentiate(Backward& backward) const {
  backward.contribute(kX, backward.emit(RotaryGrad{heads}, backward.gradient(kY), backward.input(kAngles)));
}

Types RotaryGrad::infer(const InputTypes& in) const {
  return {with_heads(in, kDy, kAngles, heads.after(), heads.before())};
}

}  // namespace lockstep::ops
