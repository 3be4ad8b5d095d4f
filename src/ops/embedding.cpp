#include "lockstep/ops/embedding.h"

#include "lockstep/graph/backward.h"

namespace lockstep::ops {

Types Embedding::infer(const InputTypes& in) const {
  const TensorType& ids = in.expect(kIds, "ids", i32(in[kIds].shape));
  const TensorType& table = in.floating(kTable, "the table", 2);
  const TensorType y{table.dtype, ids.shape.appended(table.shape.back())};
  in.allow(kAddend, "the addend", y);
  return {y};
}

void Embedding::differentiate(Backward& backward) const {
  const EmbeddingGrad op{backward.input(kTable).shape()[0]};
  backward.contribute(kTable, backward.emit(op, backward.gradient(kY), backward.input(kIds)));
}

Types EmbeddingGrad::infer(const InputTypes& in) const {
  const TensorType& dy = in.floating(kDy, "the gradient");
  in.expect(kIds, "ids", i32(dy.shape.without_back()));
  in.allow(kAddend, "the addend", f32({table_rows, dy.shape.back()}));
  return {f32({table_rows, dy.shape.back()})};
}

}  // namespace lockstep::ops
