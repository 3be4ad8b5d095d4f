#pragma once

#include "lockstep/ops/cross_entropy.h"
#include "lockstep/portable/elements.h"

namespace lockstep::portable {

struct WeighRow {
  KERNEL_FN void operator()(int64_t row) const { dx[row] = weights != nullptr ? weights[row] * *dsum : *dsum; }

  const float* dsum;
  const float* weights;
  float* dx;
};

void run(const ops::SumRowsGrad& op, const Launch& launch, const auto& for_each) {
  using Self = ops::SumRowsGrad;
  for_each(op.rows.elements(),
           WeighRow{launch.in<float>(Self::kDsum), launch.in<float>(Self::kWeights), launch.out<float>(Self::kDx)});
}

}  // namespace lockstep::portable
