#pragma once

// Takes the place of NVIDIA's header when the host's compiler builds a .cu file: the part of CUDA C++ that Lockstep's
// kernels use, on top of the simulated device.

#define __global__
#define __shared__ thread_local

#include <cuda_runtime_api.h>
#include <vector_functions.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>
#include <typeinfo>
#include <utility>

#include "gpusim/device.h"
#include "gpusim/errors.h"
#include "gpusim/kernel.h"

#undef __forceinline__
#define __forceinline__ inline
#undef __launch_bounds__
#define __launch_bounds__(...)

inline void __syncthreads(gpusim::Site site = gpusim::Site::of_caller()) { gpusim::wait_for_block(site); }

template <class T>
requires(std::is_arithmetic_v<T> && sizeof(T) <= sizeof(std::uint64_t)) T
    __shfl_xor_sync(unsigned mask, T value, int lane_mask, gpusim::Site site = gpusim::Site::of_caller()) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  const auto& lanes = gpusim::exchange_in_warp(mask, bits, site);
  std::memcpy(&value, &lanes.at((threadIdx.x % gpusim::kWarpSize) ^ lane_mask), sizeof(T));
  return value;
}

inline unsigned __ballot_sync(unsigned mask, int predicate, gpusim::Site site = gpusim::Site::of_caller()) {
  const auto& lanes = gpusim::exchange_in_warp(mask, predicate != 0 ? 1 : 0, site);
  unsigned votes = 0;
  for (unsigned lane = 0; lane < gpusim::kWarpSize; ++lane) votes |= static_cast<unsigned>(lanes[lane]) << lane;
  return votes;
}

inline unsigned atomicOr(unsigned* address, unsigned bits) { return std::exchange(*address, *address | bits); }

inline unsigned atomicMax(unsigned* address, unsigned value) {
  return std::exchange(*address, std::max(*address, value));
}

inline void __stwb(uint4* address, uint4 value) {
  if (!gpusim::is_device_range(address, sizeof(value))) {
    gpusim::fault("__stwb is given an address outside global memory");
  }
  *address = value;
}

inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }

// glibc declares a function of this name, and does not export it.
#define __expf(x) std::exp(static_cast<float>(x))
#define __cosf(x) std::cos(static_cast<float>(x))
#define __sinf(x) std::sin(static_cast<float>(x))

inline float rsqrtf(float x) { return 1 / std::sqrt(x); }

namespace gpusim {

template <class T>
bool is_host_pointer(const T& argument) {
  if constexpr (std::is_pointer_v<T>) return argument != nullptr && !is_device_range(argument, 0);
  return false;
}

}  // namespace gpusim

/// The arguments are copied now, as the kernel's parameter types.
template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               Arguments&&... arguments) {
  static_assert((std::is_trivially_copyable_v<Parameters> && ...), "a card gets its arguments as bytes");
  static_assert((sizeof(Parameters) + ... + 0) <= 4096, "older cards take no more than 4 KiB of arguments");
  return [&](Parameters... frozen) {
    if ((gpusim::is_host_pointer(frozen) || ...)) gpusim::fault("a kernel is given a pointer outside device memory");
    return gpusim::launch(*config, typeid(kernel).name(), [=] { kernel(frozen...); });
  }(std::forward<Arguments>(arguments)...);
}
