#include "lockstep/ops/fp8.h"

#include "lockstep/core/error.h"

namespace lockstep::ops {

Types Peak::infer(const InputTypes& in) const {
  in.floating(kX, "the input");
  return {f32({1})};
}

Types ToFp8::infer(const InputTypes& in) const {
  const Shape& x = in.floating(kX, "the input").shape;
  if (x.rows() % kMultiple != 0 || x.back() % kMultiple != 0)
    refuse("the rows and columns of {} must be multiples of {}", to_string(x), kMultiple);
  return {only_if(plain, {dtype, {x.rows(), x.back()}}), only_if(transposed, {dtype, {x.back(), x.rows()}}),
          in.expect(kLargest, "the peak", f32({1}))};
}

Types Fp8Product::infer(const InputTypes& in) const {
  const int64_t depth = in[kLeft].shape.back();
  if (!is_fp8(in[kLeft].dtype)) refuse("the left factor must be in fp8, got {}", to_string(in[kLeft]));
  in.expect(kLeft, "the left factor", {in[kLeft].dtype, {result.shape.rows(), depth}});
  in.expect(kRight, "the right factor", {DType::kE4M3, {result.shape.back(), depth}});
  for (const int slot : {kLeftScale, kRightScale}) in.expect(slot, "a scale", f32({1}));
  in.allow(kBias, "the bias", f32({result.shape.back()}));
  in.allow(kAddend, "the addend", result);
  return {result};
}

}  // namespace lockstep::ops
