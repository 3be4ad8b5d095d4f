#pragma once

#include "backend/cuda/kernels/threads.cuh"
#include "lockstep/formulas/optimizer.h"

namespace lockstep::cuda {

/// The tensors from which a kernel reads its step's number.
struct StepNumber {
  template <class Optimizer>
  StepNumber(const Optimizer& /*op*/, const Launch& launch)
      : counters(launch.in<int64_t>(Optimizer::kCounters)), earlier_updates(launch.in<int64_t>(Optimizer::kStart)) {}

  __device__ int64_t read() const { return formulas::step_number<ops::PrepareUpdate>(counters, earlier_updates); }

  const int64_t* counters;
  const int64_t* earlier_updates;
};

}  // namespace lockstep::cuda
