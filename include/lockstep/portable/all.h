#pragma once

#include "lockstep/portable/batch_norm.h"
#include "lockstep/portable/binary_loss.h"
#include "lockstep/portable/choosing.h"
#include "lockstep/portable/gram.h"
#include "lockstep/portable/loss_scale.h"
#include "lockstep/portable/pointer.h"
#include "lockstep/portable/quantized.h"
#include "lockstep/portable/rounding.h"
#include "lockstep/portable/stem.h"
#include "lockstep/portable/sum_rows.h"
#include "lockstep/portable/tokens.h"
#include "lockstep/portable/vision.h"

namespace lockstep::portable {

struct AnyLoop {
  template <class Kernel>
  void operator()(int64_t count, const Kernel& kernel) const;
  template <class Kernel>
  void in_teams(int64_t count, const Kernel& kernel) const;
};

/// Whether the op has a portable kernel, and so needs none of a backend's own.
template <class T>
concept Serves = requires(const T& op, const Launch& launch) {
  run(op, launch, AnyLoop{});
};

}  // namespace lockstep::portable
