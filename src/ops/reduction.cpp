#include "lockstep/ops/reduction.h"

namespace lockstep::ops {

Types Accumulate::infer(const InputTypes& in) const {
  in.allow(kRestart, "the restart flag", i32({1}));
  in.allow(kTerm, "the term", in.expect(kTotal, "the total", f32(in[kTotal].shape)));
  return {in[kTotal]};
}

Types AccumulateFixed::infer(const InputTypes& in) const {
  in.allow(kRestart, "the restart flag", i32({1}));
  const Shape& shape = in.expect(kTerm, "the term", f32(in[kTotal].shape)).shape;
  return {in.expect(kTotal, "the total", i64(shape)), in.expect(kOverflow, "the overflow flag", i64({1}))};
}

Types FromFixed::infer(const InputTypes& in) const {
  in.expect(kOverflow, "the overflow flag", i64({1}));
  return {in.expect(kSum, "the sum", f32(in.expect(kTotal, "the total", i64(in[kTotal].shape)).shape))};
}

Types AllReduceStart::infer(const InputTypes& in) const {
  return {in[kBucket].dtype == DType::kI64 ? in[kBucket] : in.floating(kBucket, "the bucket")};
}

}  // namespace lockstep::ops
