#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <cstdint>
#include <functional>

// The scheduler of a block sets these whenever it switches threads.
inline uint3 threadIdx;
inline uint3 blockIdx;
inline dim3 blockDim;
inline dim3 gridDim;

/// Runs kernels one block at a time, and in a block one thread at a time, each until it has to wait for others.
namespace gpusim {

inline constexpr unsigned kWarpSize = 32;

/// Where a kernel's source waits for other threads.
struct Site {
  const char* file = nullptr;
  int line = 0;

  static Site of_caller(const char* file = __builtin_FILE(), int line = __builtin_LINE()) { return {file, line}; }
};

/// Checks the launch's size, and enqueues a call of `thread` for each thread of the grid.
cudaError_t launch(const cudaLaunchConfig_t& config, const char* signature, std::function<void()> thread);

/// All threads of the block must come to this same site.
void wait_for_block(Site site);

/// All lanes of the warp must come to this same site. Returns each one's value, valid until the caller next waits.
const std::array<std::uint64_t, kWarpSize>& exchange_in_warp(unsigned mask, std::uint64_t value, Site site);

}  // namespace gpusim
