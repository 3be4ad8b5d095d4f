#pragma once

#include "backend/cuda/kernels/threads.cuh"

namespace lockstep::cuda {

/// The largest magnitude among the results that one thread has written. See ops::Peak.
class PeakOfThread {
 public:
  /// Returns the value.
  __device__ float note(float value) {
    largest_ = fmaxf(largest_, fabsf(value));
    return value;
  }

  /// Merges it into `peak`, unless that is null. All lanes of a warp call it. A maximum does not depend on the order of
  /// its terms, and non-negative floats compare like their bits.
  __device__ void publish(float* peak) const {
    if (peak == nullptr) return;
    const float of_warp = across_warp(largest_, Larger{});
    if (lane() == 0 && of_warp > *static_cast<volatile float*>(peak))
      atomicMax(reinterpret_cast<unsigned*>(peak), __builtin_bit_cast(unsigned, of_warp));
  }

 private:
  float largest_ = 0;
};

/// Clears a launch's optional peak for the kernel that follows, and returns its address.
inline float* cleared_peak(const Launch& launch, int slot, cudaStream_t stream) {
  auto* peak = launch.out<float>(slot);
  if (peak != nullptr) check(cudaMemsetAsync(peak, 0, sizeof(float), stream), "clearing memory");
  return peak;
}

}  // namespace lockstep::cuda
