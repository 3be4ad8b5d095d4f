#include "lockstep/ops/tokens.h"

#include "lockstep/core/error.h"

namespace lockstep::ops {
namespace {

const TensorType& rows_of_ids(const TensorType& ids) {
  if (ids.dtype != DType::kI32 || ids.shape.rank() != 2) refuse("the input must be i32[N,T], got {}", to_string(ids));
  return ids;
}

}  // namespace

Types CountTokens::infer(const InputTypes& in) const { return {i32({rows_of_ids(in[kIds]).shape[0]})}; }

Types ShiftTokens::infer(const InputTypes& in) const { return {rows_of_ids(in[kIds])}; }

Types GridPositions::infer(const InputTypes& in) const { return {rows_of_ids(in[kPositionIds]), in[kPositionIds]}; }

}  // namespace lockstep::ops
