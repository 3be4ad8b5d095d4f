#include "lockstep/ops/hashing.h"

#include "lockstep/core/error.h"

namespace lockstep::ops {

Types RandomNormal::infer(const InputTypes& in) const {
  in.expect(kPosition, "the position", i64({1}));
  return {f32(shape)};
}

Types HashTokens::infer(const InputTypes& in) const {
  const Shape& x = in.floating(kX, "the input", 3).shape;
  const Shape& given = in.floating(kRotations, "the rotations", 4).shape;
  in.expect(kRotations, "the rotations", f32({given[0], given[1], ceil_div(x.back(), given[0]), given[3]}));
  if (x.back() % given[0] != 0) refuse("{} cannot be split into {} heads", to_string(x), given[0]);
  return {i32(x.with_back(given[0] * given[1]))};
}

Types SortByBucket::infer(const InputTypes& in) const {
  const Shape& shape = in.expect(kBuckets, "buckets", i32(in[kBuckets].shape)).shape;
  if (shape.rank() != 3) refuse("buckets must have 3 axes, got {}", to_string(shape));
  in.allow(kLengths, "lengths", i32({shape[0]}));
  return {i32({shape[0], shape[2], shape[1]})};
}

}  // namespace lockstep::ops
