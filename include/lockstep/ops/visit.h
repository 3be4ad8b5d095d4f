#pragma once

#include "lockstep/core/error.h"
#include "lockstep/ops/all.h"

// This is apart from all.h, which kernels include, because nvcc cannot compile fmt.
namespace lockstep::ops {

/// Returns visitor(attributes) for an op of the list. The visitor is compiled for every one, so a set of overloads that
/// misses an op fails the build.
template <class First, class... Rest, class Visitor>
auto visit_op(OpList<First, Rest...> /*list*/, const Op& op, const Visitor& visitor) {
  if (const First* attributes = op.as<First>()) return visitor(*attributes);
  if constexpr (sizeof...(Rest) > 0) {
    return visit_op(OpList<Rest...>{}, op, visitor);
  } else {
    fail("{} has no kernel", op.name());
  }
}

}  // namespace lockstep::ops
