#include "lockstep/ops/rotary.h"

#include "lockstep/graph/backward.h"

namespace lockstep::ops {
namespace {

/// Checks the inputs of either pass, and gives the type of its result.
TensorType check_rotary(const InputTypes& in, const RotaryHeads& heads) {
  const Shape& angles = in.expect(Rotary::kAngles, "the angles", f32(in[Rotary::kAngles].shape)).shape;
  const DType dtype = in.floating(Rotary::kX, "the heads").dtype;
  return in.expect(Rotary::kX, "the heads", {dtype, angles.with_back(heads.count() * angles.back())});
}

}  // namespace

Types RotaryAngles::infer(const InputTypes& in) const {
  return {f32(in.expect(kPositionIds, "positions", i32(in[kPositionIds].shape)).shape.appended(2 * pairs))};
}

Types Rotary::infer(const InputTypes& in) const { return {check_rotary(in, heads)}; }

void Rotary::differentiate(Backward& backward) const {
  backward.contribute(kX, backward.emit(RotaryGrad{heads}, backward.gradient(kY), backward.input(kAngles)));
}

Types RotaryGrad::infer(const InputTypes& in) const { return {check_rotary(in, heads)}; }

}  // namespace lockstep::ops
