#pragma once

#include "lockstep/scalar/batch_norm.h"
#include "lockstep/scalar/choosing.h"
#include "lockstep/scalar/pointer.h"
#include "lockstep/scalar/sum_rows.h"
#include "lockstep/scalar/tokens.h"

namespace lockstep::scalar {

struct AnyLoop {
  template <class Kernel>
  void operator()(int64_t count, const Kernel& kernel) const;
};

/// Whether the op has such a kernel, and so needs none of a backend's own.
template <class T>
concept Serves = requires(const T& op, const Launch& launch) {
  run(op, launch, AnyLoop{});
};

}  // namespace lockstep::scalar
