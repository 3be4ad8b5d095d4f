#pragma once

#include "lockstep/ops/stem.h"
#include "lockstep/portable/elements.h"

namespace lockstep::portable {

struct SpreadSquare {
  KERNEL_FN void operator()(int64_t at) const {
    const int64_t pixel = at / depth;
    const int64_t place = source(pixel / across / down, static_cast<int>(pixel / across % down),
                                 static_cast<int>(pixel % across), static_cast<int>(at % depth));
    if (place >= 0) y[place] = x[at];
  }

  ops::SquareSource source;
  int64_t down;
  int64_t across;
  int64_t depth;
  const float* x;
  float* y;
};

void run(const ops::DepthToSpace& op, const Launch& launch, const auto& for_each) {
  using Self = ops::DepthToSpace;
  const Shape& x = launch.inputs[Self::kX].shape();
  for_each(x.elements(), SpreadSquare{ops::SquareSource({x}, op.shape), x[1], x[2], x[3], launch.in<float>(Self::kX),
                                      launch.out<float>(Self::kY)});
}

}  // namespace lockstep::portable
