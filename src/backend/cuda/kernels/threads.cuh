#pragma once

#include <type_traits>

#include "backend/cuda/kernels/packs.cuh"

/// Starting kernels, dealing work out to threads, and combining their results in a fixed order.
namespace lockstep::cuda {

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kWarp;
constexpr unsigned kAllLanes = 0xFFFFFFFFU;

// A kernel of up to kThreads, with registers for at least two blocks on a multiprocessor. Without the second number the
// compiler may spill a few registers to fit in one more block.
#define KERNEL __global__ void __launch_bounds__(kThreads, 2)

struct Grid {
  int64_t blocks = 1;
  int64_t blocks_down = 1;
  int threads = kThreads;
};

template <class... Parameters>
void start(void (*kernel)(Parameters...), Grid grid, cudaStream_t stream,
           std::type_identity_t<Parameters>... arguments) {
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(grid.blocks), static_cast<unsigned>(grid.blocks_down));
  config.blockDim = dim3(grid.threads);
  config.stream = stream;
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "starting a kernel");
}

/// The packs that a thread of an element-wise kernel has in flight.
constexpr int kBatch = 4;

/// A batch for each thread, up to a grid that fills the card many times over.
inline Grid grid_for_packs(int64_t packs) {
  return {std::min<int64_t>(ceil_div(packs, kThreads * kBatch), 256 * kMultiprocessors)};
}

inline Grid grid_for_warps(int64_t warps) { return {ceil_div(warps, kWarps)}; }

/// This thread's packs among `elements`, by their first elements.
template <int N>
__device__ Stride packs_of_thread(int64_t elements) {
  return {(int64_t{blockIdx.x} * blockDim.x + threadIdx.x) * N, elements, int64_t{gridDim.x} * blockDim.x * N};
}

inline __device__ int lane() { return static_cast<int>(threadIdx.x % kWarp); }
inline __device__ int warp_in_block() { return static_cast<int>(threadIdx.x / kWarp); }
inline __device__ int64_t warp_in_grid() { return int64_t{blockIdx.x} * kWarps + warp_in_block(); }

/// This lane's packs of a row that its warp shares.
template <int N>
__device__ Stride packs_of_lane(int64_t width) {
  return {lane() * N, width, kWarp * N};
}

struct Plus {
  template <class T>
  __device__ T operator()(T left, T right) const {
    return left + right;
  }
};

struct Larger {
  __device__ float operator()(float left, float right) const { return fmaxf(left, right); }
};

/// Combines the lanes whose numbers differ only in the bits from `lowest` up to, but not including, `end`. All lanes
/// call it, and each gets its group's result.
template <class T, class Combine = Plus>
__device__ T across_warp(T value, Combine combine = {}, int lowest = 1, int end = kWarp) {
  for (int bit = lowest; bit < end; bit *= 2) value = combine(value, __shfl_xor_sync(kAllLanes, value, bit));
  return value;
}

/// Combines the values of a whole block. All threads call it, and all get the result.
template <class T, class Combine = Plus>
__device__ T across_block(T value, Combine combine = {}) {
  __shared__ std::array<T, kWarps> of_warp;
  value = across_warp(value, combine);
  if (lane() == 0) of_warp[warp_in_block()] = value;
  __syncthreads();
  T result = of_warp[0];
  for (unsigned warp = 1; warp < blockDim.x / kWarp; ++warp) result = combine(result, of_warp[warp]);
  __syncthreads();  // The next call writes the same array.
  return result;
}

/// The math functions that lockstep/formulas needs.
struct Math {
  static __device__ float exp(float x) { return __expf(x); }
  static __device__ float sqrt(float x) { return sqrtf(x); }
};

}  // namespace lockstep::cuda
