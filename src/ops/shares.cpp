#include "lockstep/ops/shares.h"

#include "lockstep/ops/layout.h"
#include "lockstep/ops/reduction.h"
#include "lockstep/ops/views.h"

namespace lockstep::ops {

Value flatten(const Emitter& emit, Value x) { return emit(Reshape{{1, x.shape().elements()}}, x); }

Value start_gather(const Emitter& emit, Value own, const Share& share, DType dtype) {
  const int64_t length = own.shape().elements();
  const Slice place{.first = -share.index * length, .length = share.count * length, .dtype = dtype, .pads = false};
  return emit(AllReduceStart{Collective::kAllGather, share.group()}, emit(place, own));
}

Value without_padding(const Emitter& emit, Value gathered, const Shape& shape) {
  if (gathered.shape().elements() > shape.elements()) gathered = emit(Slice{.length = shape.elements()}, gathered);
  return emit(Reshape{shape}, gathered);
}

Value gather(const Emitter& emit, Value own, const Share& share, const TensorType& whole) {
  return without_padding(emit, emit(AllReduceWait{}, start_gather(emit, own, share, whole.dtype)), whole.shape);
}

Value own_share(const Emitter& emit, Value whole, const Share& share, const TensorType& own, Value addend) {
  const int64_t length = own.shape.elements();
  return emit(Slice{.first = share.index * length, .length = length, .dtype = own.dtype}, flatten(emit, whole), addend);
}

}  // namespace lockstep::ops
