#pragma once

#include "lockstep/graph/graph.h"
#include "lockstep/graph/sharding.h"

/// Moves between a whole tensor and one rank's share of it, written in ops.
namespace lockstep::ops {

/// x as [1, its elements].
Value flatten(const Emitter& emit, Value x);

/// Places `own` [1, S] among the other ranks' shares, in `dtype`, and starts the all-gather. Returns what to wait for,
/// which is [1, shares * S].
Value start_gather(const Emitter& emit, Value own, const Share& share, DType dtype);

/// The tensor of this shape with which the gathered shares begin. It is a copy if padding follows.
Value without_padding(const Emitter& emit, Value gathered, const Shape& shape);

/// start_gather(), the wait, and without_padding().
Value gather(const Emitter& emit, Value own, const Share& share, const TensorType& whole);

/// A copy of this rank's share of `whole`, in the type `own` [1, S], plus the optional addend.
Value own_share(const Emitter& emit, Value whole, const Share& share, const TensorType& own, Value addend = {});

}  // namespace lockstep::ops
