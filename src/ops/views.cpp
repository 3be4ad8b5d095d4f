#include "lockstep/ops/views.h"

#include "lockstep/core/error.h"
#include "lockstep/graph/backward.h"

namespace lockstep::ops {

Types Reshape::infer(const InputTypes& in) const {
  if (in[kX].shape.elements() != shape.elements()) {
    refuse("{} cannot be seen as {}", to_string(in[kX]), to_string(shape));
  }
  return {{in[kX].dtype, shape}};
}

void Reshape::differentiate(Backward& backward) const {
  backward.contribute(kX, backward.emit(Reshape{backward.input(kX).shape()}, backward.gradient(kY)));
}

}  // namespace lockstep::ops
