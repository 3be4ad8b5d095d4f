#pragma once

#include <cstdlib>
#include <string>

/// The simulator is set by environment variables, which reach it inside any program that loads it:
///
///   GPUSIM_DEVICES             How many devices the host has: 2. CUDA_VISIBLE_DEVICES picks from them, by index.
///   GPUSIM_MEMORY_MIB          Of each device: 4096.
///   GPUSIM_COMPUTE_CAPABILITY  90.
///   GPUSIM_THREAD_ORDER        Of a kernel's threads and blocks: forward, reversed or shuffled, which is the default.
///   GPUSIM_HALTED              While this is 1, the device takes work and runs none.
///   GPUSIM_HANGING_GRAPH       The graph launch of this number, from 1, begins with a kernel that never ends.
///   GPUSIM_TRACE               A folder, in which a file for each device lists what that device is asked to do.
///   GPUSIM_NCCL_FROZEN_RANK    This rank freezes when its device reaches an all-reduce.
///   GPUSIM_NCCL_FAILING_RANK   This rank's all-reduces end in an asynchronous error.
namespace gpusim {

inline std::string text_setting(const char* name, const char* fallback) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : fallback;
}

inline int number_setting(const char* name, int fallback) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::stoi(value) : fallback;
}

}  // namespace gpusim
