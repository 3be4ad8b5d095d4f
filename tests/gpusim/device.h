#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <string>

/// What the simulated device offers to the stand-ins for NVIDIA's libraries.
namespace gpusim {

/// Runs `work` lazily, or records it if the stream is capturing, so it must own its arguments and may run many times.
/// Device memory is accessible only while work runs.
void enqueue(cudaStream_t stream, const std::string& what, std::function<void()> work);

/// Whether the range lies wholly inside one live allocation of cudaMalloc.
bool is_device_range(const void* begin, std::size_t bytes);

/// 90 for an H100, which is the default.
int compute_capability();

/// Prints why a stand-in refuses a call.
void report(const std::string& message);

}  // namespace gpusim
