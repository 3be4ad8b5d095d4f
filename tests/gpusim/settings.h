#pragma once

#include <cstdlib>
#include <string>

/// The simulator is set by environment variables, which reach it inside any program that loads it:
///
///   GPUSIM_DEVICES             How many devices the host has: 2. CUDA_VISIBLE_DEVICES picks from them, by index.
///   GPUSIM_MEMORY_MIB          Of each device: 4096.
///   GPUSIM_NAME                Of each device: "simulated device".
///   GPUSIM_COMPUTE_CAPABILITY  90.
///   GPUSIM_THREAD_ORDER        Of a kernel's threads and blocks: forward, reversed or shuffled, which is the default.
///   GPUSIM_HALTED              While this is 1, the device takes work and runs none.
///   GPUSIM_HANGING_GRAPH       The graph launch of this number, from 1, begins with a kernel that never ends.
///   GPUSIM_FLIPPING_ROWS       Every tenth of cuBLASLt's results with so many rows gets one bit flipped.
///   GPUSIM_TRACE               A folder, in which a file for each device lists what that device is asked to do.
///   GPUSIM_NCCL_FROZEN_RANK    This rank freezes when its device reaches a collective of over 256 elements.
///   GPUSIM_NCCL_FAILING_RANK   This rank's collectives end in an asynchronous error.
///   GPUSIM_NCCL_BUFFER_MIB     What NCCL takes of the device as it connects: 0.
///   GPUSIM_NCCL_MEMORY         If 0, ncclMemAlloc fails.
///   GPUSIM_NCCL_SWITCH         If 1, f32 sums go through a switch and do not repeat, unless NCCL_NVLS_ENABLE is 0.
///
/// The following plant faults in all work whose name, as a trace shows it, contains their text. A kernel's name is the
/// list of its parameters' types.
///
///   GPUSIM_REFUSED_WORK        The library offers no engine for it.
///   GPUSIM_WRONG_WORK          The engine leaves the last row of each matrix product zero;
///   GPUSIM_WRONG_EXTENT        if this is set, only of products with so many rows or columns;
///   GPUSIM_WRONG_FRACTIONS     if this is 1, only of products that are not whole numbers.
///   GPUSIM_FAULTING_WORK       It faults the device, which answers with an error from then on.
///   GPUSIM_HANGING_WORK        It never ends.
namespace gpusim {

inline std::string text_setting(const char* name, const char* fallback) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : fallback;
}

inline int number_setting(const char* name, int fallback) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::stoi(value) : fallback;
}

inline bool is_planted(const char* name, const std::string& work) {
  const char* value = std::getenv(name);
  return value != nullptr && work.find(value) != std::string::npos;
}

}  // namespace gpusim
